// What a sheet asks of the person, and what its main button promises.

import { count, number } from "./dom.js";

const UNTICK = "Click the wrong ones to untick them";
const EMPTY = {
  label: ["No more photos to label", "Look through the doubtful labels and near-duplicates, then train and save the model."],
  random: ["Nothing to check", "This queue draws photos at random from those that have no label."],
  doubtful: ["No doubtful labels", "A photo comes here when your other labels suggest another class for it."],
  duplicates: ["No near-duplicates to look at", "Copies of one photo come here until they have the same label."],
  similar: ["No more photos like this one", "Go back to Label to carry on."],
  labelled: ["No photos have this label", "Go back to Label to carry on."],
};

// A heading, and the sentence below it.
export function question({ queue, label, remaining, tiles }, isPreparing) {
  if (!tiles.length) {
    return isPreparing ? ["Getting the photos ready…", "They will appear here by themselves."] : EMPTY[queue];
  }
  switch (queue) {
    case "random":
      return ["What are these?", "They were drawn at random to measure the accuracy. Name each one, the hard ones too: skipping those makes the accuracy look better than it is."];
    case "doubtful":
      return ["Are these labels right?", `Your other labels suggest something else for ${count(remaining, "photo")}. Keep each label, or choose a better one.`];
    case "duplicates":
      return ["These look like copies of one photo", "Untick any that is not a copy, and give the rest one label. No photo is deleted."];
    case "labelled":
      return [`Labelled as ${label}`, `${UNTICK}, or give them another name.${remaining > tiles.length ? ` These are the first ${number(tiles.length)} of ${number(remaining)}.` : ""}`];
  }
  if (tiles.every((tile) => tile.single)) return ["What are these?", "Choose a guess below each photo, or give it another name."];
  if (label !== null) return [`Are these ${label}?`, `${UNTICK}, then accept the rest.`];
  return ["These look alike. What are they?", "Click the odd ones out to untick them, then name the rest."];
}

export function acceptText({ queue, label, ticked, unticked }) {
  if (queue === "labelled") return unticked.length ? `Remove the label from ${count(unticked.length, "photo")}` : "Done";
  if (!ticked.length) return "Next photos";
  if (queue === "doubtful") return `Keep ${count(ticked.length, "label")}`;
  return label === null ? `Name ${count(ticked.length, "photo")}…` : `Accept ${number(ticked.length)} as ${label}`;
}
