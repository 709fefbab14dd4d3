// Draws a sheet. Its controls name a command, which controls.js runs.

import { thumbnailAddress } from "./api.js";
import { element, find, listed, setText } from "./dom.js";
import { isUnanswered } from "./sheet.js";
import { acceptText, question } from "./wording.js";

const PROGRESS = { skipped: "Skipped", saving: "Saving…", failed: "Not saved" };
const BADGES = { uncertain: "Unsure", unfamiliar: "Unfamiliar" };
const TOOLS = [
  ["zoom", "Zoom", "Enlarge (Z)"],
  ["similar", "Alike", "More like this (M)"],
  ["name", "Name", "Name this photo (N)"],
  ["skip", "Skip", "Skip this photo (S)"],
];

let items = [];

export function drawSheet(sheet, isPreparing) {
  const [heading, instruction] = question(sheet, isPreparing);
  setText("#question", heading);
  setText("#instruction", instruction);
  for (const tab of document.querySelectorAll("nav [data-queue]")) tab.ariaCurrent = tab.dataset.queue === sheet.queue;
  items = sheet.tiles.map(makeTile);
  const singles = items.filter((_, index) => sheet.tiles[index].single);
  find("#group").replaceChildren(...items.slice(0, items.length - singles.length));
  find("#singles").replaceChildren(...singles);
  find("#singles-heading").hidden = singles.length === 0 || singles.length === items.length;
  scrollTo(0, 0);
}

export function updateSheet(sheet) {
  sheet.tiles.forEach((tile, index) => updateTile(items[index], tile, sheet));
  const { ticked, unanswered, tiles, label, queue } = sheet;
  setText("#accept span", acceptText(sheet));
  setText("#tick-all span", ticked.length ? "Untick all" : "Tick all");
  find("#accept").hidden = !tiles.length;
  find("#rename").hidden = !ticked.length || (label === null && queue !== "doubtful");
  find("#tick-all").hidden = !unanswered.length;
  find("#skip-all").hidden = !unanswered.length || queue === "labelled";
}

export function focusCursor({ cursor }, { scroll }) {
  items[cursor]?.firstChild.focus({ preventScroll: true });
  if (scroll) items[cursor]?.scrollIntoView({ block: "nearest" });
}

// The tile that is drawn nearest above (-1) or below (1) the cursor.
export function indexInNextRow({ cursor }, direction) {
  const boxes = items.map((item) => item.getBoundingClientRect());
  const { top, left } = boxes[cursor];
  const distance = (box) => 1000 * Math.abs(box.top - top) + Math.abs(box.left - left);
  const beyond = boxes.filter((box) => direction * (box.top - top) > 1).sort((a, b) => distance(a) - distance(b));
  return beyond.length ? boxes.indexOf(beyond[0]) : cursor;
}

export function describe(tile) {
  if (tile.progress === "saved") return `Saved: ${listed(tile.labels)}`;
  return PROGRESS[tile.progress] ?? (tile.labels.length ? listed(tile.labels) : "");
}

function control(tag, data, properties, ...children) {
  const made = element(tag, { tabIndex: -1, ...properties }, ...children);
  Object.assign(made.dataset, data);
  return made;
}

function makeTile(tile, index) {
  const image = element("img", { src: thumbnailAddress(tile.id), alt: tile.id, draggable: false, loading: "lazy" });
  const badge = BADGES[tile.why] && element("span", { className: "badge" }, BADGES[tile.why]);
  const photo = control("div", { command: "tick" }, { className: "photo", role: "checkbox", title: tile.id }, image, badge);
  const tools = TOOLS.map(([command, text, title]) => control("button", { command }, { title }, text));
  const item = element("li", {}, photo, element("div", { className: "tools" }, ...tools), element("div", { className: "caption" }));
  item.dataset.index = index;
  return item;
}

function updateTile(item, tile, sheet) {
  const isCurrent = tile === sheet.current;
  item.className = `${tile.progress}${isCurrent ? " current" : ""}`;
  Object.assign(item.firstChild, { ariaChecked: tile.ticked && isUnanswered(tile), tabIndex: isCurrent ? 0 : -1 });
  const choices = sheet.choices(tile).map((labels, choice) => {
    const text = labels === tile.labels ? `Keep ${listed(labels)}` : listed(labels);
    return control("button", { command: "choose", choice }, { title: text }, element("kbd", {}, `${choice + 1}`), text);
  });
  if (tile.single && isUnanswered(tile) && tile.progress !== "skipped") {
    choices.push(control("button", { command: "name" }, {}, element("kbd", {}, "N"), choices.length ? "Another name…" : "Name…"));
  }
  const state = describe(tile);
  const line = element("p", { className: state ? "state" : "small", title: state || tile.id }, state || tile.id);
  const caption = [...(choices.length && tile.progress === "open" ? [] : [line]), ...choices];
  // A button that is replaced between press and release would lose its click.
  const text = caption.map((part) => part.textContent).join("");
  if (item.lastChild.textContent !== text) item.lastChild.replaceChildren(...caption);
}
