// Photos: each is embedded once, a click enlarges it, and confusion cells open theirs.

for (const image of document.querySelectorAll("img[data-copy-of]")) {
  image.src = document.getElementById(image.dataset.copyOf).src;
}

// A path breaks after a folder, rather than within the file's name.
for (const file of document.querySelectorAll(".file")) {
  const steps = file.textContent.split(/(?<=[/\\])/);
  file.replaceChildren(...steps.flatMap((step) => [step, document.createElement("wbr")]));
}

const viewer = document.getElementById("viewer");
let enlarged; // the tile that the viewer shows

function enlarge(tile) {
  enlarged = tile;
  const copy = tile.cloneNode(true);
  const image = copy.querySelector("img");
  image.removeAttribute("id");
  copy.querySelector(".photo").replaceWith(image);
  viewer.lastElementChild.className = tile.className;
  viewer.lastElementChild.replaceChildren(...copy.childNodes);
  if (!viewer.open) viewer.showModal();
}

function stepViewer(step) {
  const tiles = [...enlarged.parentNode.children].filter((tile) => tile.querySelector(".photo"));
  enlarge(tiles.at((tiles.indexOf(enlarged) + step) % tiles.length));
}

document.addEventListener("click", ({ target }) => {
  if (target.closest(".photo")) enlarge(target.closest("li"));
  else if (target.matches("[data-step]")) stepViewer(Number(target.dataset.step));
  else if (target.matches("[data-close]")) target.closest("dialog").close();
  else if (target.matches("[data-copy], [data-copy-names]")) copyNames(target.closest("dialog"));
});

// This uses a copy event, because navigator.clipboard is missing where a page is served by HTTP.
function copyNames(dialog) {
  const names = [...dialog.querySelectorAll(":scope > div:not([hidden]) :is(.file, .name)")];
  const fill = (event) => {
    event.clipboardData.setData("text/plain", names.map((name) => name.textContent).join("\n"));
    event.preventDefault();
  };
  document.addEventListener("copy", fill, { once: true });
  document.execCommand("copy");
}

// A cell of the confusion matrix, or one of the most common mistakes, opens its rows.
function opensRows(element, label, predicted) {
  const open = () => {
    const lists = [...document.querySelectorAll("#cell > div")];
    const isIt = ({ dataset }) => dataset.label === label && dataset.predicted === predicted;
    const shown = lists.find(isIt) ?? lists.at(-1);
    for (const list of lists) list.hidden = list !== shown;
    document.getElementById("cell-title").textContent = `Labelled ${label}, predicted ${predicted}`;
    document.getElementById("cell").showModal();
  };
  element.tabIndex = 0;
  element.addEventListener("click", open);
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // or the key would also press the dialog's first button
    open();
  });
}

for (const cell of document.querySelectorAll("#confusion .heat tbody td:not(:empty)")) {
  const column = cell.closest("table").querySelector("tr.columns").cells[cell.cellIndex];
  opensRows(cell, cell.parentNode.cells[0].textContent, column.textContent);
}
for (const row of document.querySelectorAll("#confusion .sortable tbody tr")) {
  opensRows(row, row.cells[0].textContent, row.cells[1].textContent);
}

viewer.addEventListener("keydown", ({ key }) => {
  if (key === "ArrowLeft" || key === "ArrowRight") stepViewer(key === "ArrowLeft" ? -1 : 1);
});

for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("click", ({ target, clientX: x, clientY: y }) => {
    const { left, right, top, bottom } = dialog.getBoundingClientRect();
    if (target === dialog && (x < left || x > right || y < top || y > bottom)) dialog.close();
  });
}
