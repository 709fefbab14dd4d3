"use strict";

for (const section of document.querySelectorAll("section[id]")) {
  const link = document.createElement("a");
  link.href = "#" + section.id;
  link.textContent = section.querySelector("h2").textContent;
  document.querySelector("nav").append(link);
}

// A click sorts by a column, and a second one reverses. Missing values stay last.
const collator = new Intl.Collator(undefined, { numeric: true });
for (const header of document.querySelectorAll("table.sortable thead th")) {
  header.addEventListener("click", () => {
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const body = header.closest("table").tBodies[0];
    const key = (row) => row.cells[header.cellIndex].dataset.key;
    const order = header.classList.contains("text") ? collator.compare : (a, b) => a - b;
    const rows = [...body.rows];
    const known = rows.filter((row) => key(row) !== undefined);
    known.sort((a, b) => sign * order(key(a), key(b)));
    body.append(...known, ...rows.filter((row) => key(row) === undefined));
  });
}

for (const button of document.querySelectorAll("button[data-open]")) {
  button.addEventListener("click", () => {
    for (const fold of button.closest("section").querySelectorAll("details")) {
      fold.open = button.dataset.open === "true";
    }
  });
}

// Tooltips are made on hover, which keeps the file small.
for (const map of document.querySelectorAll("table.heat")) {
  const columns = map.querySelector("tr.columns").cells;
  const readout = map.closest("figure").querySelector("output");
  map.addEventListener("mouseover", ({ target }) => {
    if (!target.matches("tbody td")) return;
    const names = [target.parentNode.cells[0], columns[target.cellIndex]].map((th) => th.textContent);
    readout.textContent = target.title = `${names.join(" \u2192 ")}: ${target.textContent || "none"}`;
  });
}

// Pointing at the name of a view shows what it means.
const meanings = new Map([...document.querySelectorAll(".meanings dt")].map((dt) => [dt.textContent, dt.nextSibling.textContent]));
for (const cell of document.querySelectorAll(".heat th, td.text-column")) {
  if (meanings.has(cell.textContent)) cell.title = `${cell.textContent}: ${meanings.get(cell.textContent)}`;
}

// A heat map is shrunk to fit on one sheet. The size is in pixels, and suits both A4 and Letter.
const SHEET = { width: 660, height: 760 };
addEventListener("beforeprint", () => {
  for (const map of document.querySelectorAll("table.heat")) {
    map.classList.add("printed");
    const zoom = Math.min(1, SHEET.width / map.offsetWidth, SHEET.height / map.offsetHeight);
    map.style.setProperty("--zoom", zoom);
  }
});
addEventListener("afterprint", () => {
  for (const map of document.querySelectorAll("table.heat")) map.classList.remove("printed");
});
