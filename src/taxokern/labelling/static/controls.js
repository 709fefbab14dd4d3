// Turns keys and clicks into commands, and lists the keys in the help.

import { element, find } from "./dom.js";

// Each row is [keys, command, what it does].
const KEYS = {
  "The outlined photo": [
    [["←", "→", "↑", "↓"], "move", "Go to another photo"],
    [["Space"], "tick", "Tick or untick it"],
    [["1", "2", "3"], "choose", "Choose an answer shown below it"],
    [["N"], "name", "Name it, or make a new class"],
    [["G"], "nameCoarsely", "Give only its genus or a wider group"],
    [["+"], "addLabel", "Add another label to it"],
    [["S"], "skip", "Skip it"],
    [["Z"], "zoom", "Zoom"],
    [["M"], "similar", "More like this"],
  ],
  "All the photos": [
    [["Enter"], "accept", "Save the ticked ones, and go on"],
    [["⇧N"], "nameTicked", "Give the ticked ones another name"],
    [["⇧G"], "nameTickedCoarsely", "Give them only a genus or wider group"],
    [["A"], "tickAll", "Tick or untick all"],
    [["⇧S"], "skipAll", "Skip all"],
    [["U", "Ctrl+Z"], "undo", "Undo the last answer"],
    [["Q"], "nextQueue", "Go to the next queue"],
    [["C"], "findClass", "Find more photos of a class"],
    [["⇧C"], "reviewClass", "See the labelled photos of a class"],
    [["F"], "fit", "Train and save the model"],
    [["?"], "help", "This help"],
  ],
};
const NAMES = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", " ": "Space" };

function keyName({ key, shiftKey, ctrlKey, metaKey }) {
  const name = /^[a-z]$/i.test(key) ? `${shiftKey ? "⇧" : ""}${key.toUpperCase()}` : (NAMES[key] ?? key);
  return ctrlKey || metaKey ? `Ctrl+${name}` : name;
}

function drawHelp() {
  const row = ([keys, , text]) => [element("dt", {}, ...keys.map((key) => element("kbd", {}, key.replace("⇧", "Shift+")))), element("dd", {}, text)];
  for (const [heading, rows] of Object.entries(KEYS)) {
    find("#help .keys").append(element("div", {}, element("h3", {}, heading), element("dl", {}, ...rows.flatMap(row))));
  }
}

// Calls `run(command, details)`. A held key or a double click must not answer for photos not yet seen.
export function listen(run) {
  drawHelp();
  addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.altKey || find("dialog[open]:not(#zoom)")) return;
    const key = keyName(event);
    const [, command] = Object.values(KEYS).flat().find(([keys]) => keys.includes(key)) ?? [];
    if (!command || (["Enter", "Space"].includes(key) && event.target.matches("button"))) return;
    event.preventDefault();
    if (!event.repeat || command === "move") run(command, { key, choice: key - 1 });
  });
  addEventListener("click", ({ target, detail }) => {
    const data = target.closest("[data-command], [data-queue]")?.dataset;
    if (!data || (detail > 1 && ["accept", "skipAll", "choose"].includes(data.command))) return;
    const index = target.closest("[data-index]")?.dataset.index;
    run(data.command ?? "open", { ...data, index });
  });
}
