// The dialog in which a person types a name.

import { get, thumbnailAddress } from "./api.js";
import { Checklist } from "./checklist.js";
import { count, element, find } from "./dom.js";

const MOST_EXAMPLES = 6;
const dialog = find("#picker");
const input = dialog.querySelector("input");
const saveButton = dialog.querySelector(".primary");

let checklist = new Checklist([]);
let request, chosen, options, active;

export async function loadChecklist() {
  checklist = new Checklist((await get("checklist")).names);
  if (dialog.open) search();
}

export const coarser = (names) => names.flatMap((name) => checklist.ancestors(name));

// Calls `then` with the chosen names, unless the person cancels. Without `photos` it picks one known class.
export function pick({ title, photos = [], suggested = [], kept = [] }, then) {
  request = { suggested, then, isLabelling: photos.length > 0, canClear: photos.some(({ labels }) => labels.length) };
  chosen = [...kept];
  dialog.querySelector("h2").textContent = title;
  dialog.classList.toggle("one-class", !request.isLabelling);
  const examples = photos.slice(0, MOST_EXAMPLES).map(({ id }) => element("img", { src: thumbnailAddress(id), alt: id }));
  dialog.querySelector(".examples").replaceChildren(...examples);
  dialog.showModal();
  restart();
}

function restart() {
  const chip = (name) => element("button", { title: "Remove this label", onclick: () => remove(name) }, name);
  dialog.querySelector(".chosen").replaceChildren(...chosen.map(chip));
  saveButton.textContent = chosen.length ? `Save ${count(chosen.length, "label")}` : "Clear the label";
  saveButton.hidden = !chosen.length && !request.canClear;
  saveButton.classList.toggle("primary", chosen.length > 0);
  input.value = "";
  input.focus();
  search();
}

function search() {
  const isOffered = ({ name, isNew }) => !chosen.includes(name) && (request.isLabelling || !isNew);
  options = checklist.search(input.value, request.suggested).filter(isOffered);
  find("#options").replaceChildren(...options.map(makeOption));
  // Enter must not give a name that was neither typed nor suggested.
  highlight(input.value.trim() || (!chosen.length && request.suggested.includes(options[0]?.name)) ? 0 : -1);
}

function makeOption({ name, description, coarse, isNew }, index) {
  const note = isNew ? "New class" : coarse && "Whole group";
  return element(
    "li",
    { id: `option-${index}`, role: "option", onclick: (event) => choose(name, event.shiftKey || event.target.matches("button")) },
    element("b", {}, name),
    element("span", { className: "small" }, description),
    note && element("span", { className: "note" }, note),
    element("button", { tabIndex: -1, title: "Add this label, and choose another" }, "+"),
  );
}

function highlight(index) {
  active = Math.min(index, options.length - 1);
  const rows = [...find("#options").children];
  rows.forEach((row, position) => (row.ariaSelected = position === active));
  rows[active]?.scrollIntoView({ block: "nearest" });
  input.setAttribute("aria-activedescendant", rows[active]?.id ?? "");
}

function choose(name, wantsMore) {
  chosen.push(name);
  if (wantsMore && request.isLabelling) restart();
  else finish();
}

function remove(name) {
  chosen = chosen.filter((other) => other !== name);
  restart();
}

function finish() {
  dialog.close();
  request.then(chosen);
}

saveButton.addEventListener("click", finish);
input.addEventListener("input", search);
input.addEventListener("keydown", (event) => {
  const { key, shiftKey, repeat, isComposing } = event;
  if (isComposing) return;
  if (key === "ArrowDown") highlight(active + 1);
  else if (key === "ArrowUp") highlight(Math.max(active - 1, 0));
  else if (key === "Backspace" && !input.value && !repeat) remove(chosen.at(-1));
  else if (key !== "Enter" || repeat) return;
  else if (active >= 0) choose(options[active].name, shiftKey);
  else if (chosen.length) finish();
  event.preventDefault();
});
