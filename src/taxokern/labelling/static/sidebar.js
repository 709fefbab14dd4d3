// Progress, accuracy, the model, and the counts per class.

import { count, element, find, number, setText } from "./dom.js";

const ENOUGH_FOR_ONE_FIGURE = 20;
const percent = (fraction) => `${Math.round(100 * fraction)}%`;
const drawn = new Map();

export let state = null;

export function showState(latest) {
  state = latest;
  const { folder, labels_file, photos, ready, extracting, labelled, classes, notices } = state;
  setText("#folder", folder);
  setText("#labelled", `${number(labelled)} of ${number(photos)}`);
  Object.assign(find("#labelled-bar"), { max: photos, value: labelled });
  setText("#labels-file", `Answers go to ${labels_file}`);
  find("#extraction").hidden = !extracting;
  Object.assign(find("#extraction progress"), { max: photos, value: ready });
  setText("#extraction p", `${number(ready)} of ${count(photos, "photo")} are ready. You can label while the rest are read.`);
  find("#undo").disabled = !state.can_undo;
  showAccuracy(state.accuracy);
  showFit(state.fit, classes.length);
  setText("#classes-heading", count(classes.length, "class", "classes"));
  drawList("#classes", classes, makeClassRow);
  drawList("#notices", notices, (text) => element("p", { className: "notice" }, text));
}

function showAccuracy(accuracy) {
  if (!accuracy) {
    setText("#accuracy", "");
    return setText("#accuracy-basis", "Not measured yet. To measure it, name some photos under Check accuracy.");
  }
  const { right, checked, low, high } = accuracy;
  const range = `${percent(low)} to ${percent(high)}`;
  const basis = `Right for ${number(right)} of ${count(checked, "random photo")} that you checked.`;
  const isRough = checked < ENOUGH_FOR_ONE_FIGURE;
  setText("#accuracy", isRough ? range : percent(right / checked));
  setText("#accuracy-basis", `${basis} ${isRough ? "Check more to narrow this 95% interval." : `The 95% interval is ${range}.`}`);
}

function showFit({ state: stage, message, path }, classCount) {
  const sentences = {
    idle: classCount < 2 ? "This needs labels for two classes." : "",
    running: "Training… You can go on labelling.",
    done: `Saved as ${path}. ${message}`,
    failed: `No model was saved. ${message}`,
  };
  find("#fit").disabled = stage === "running" || classCount < 2;
  find("#fit-result").classList.toggle("failed", stage === "failed");
  setText("#fit-result", sentences[stage]);
}

// Only a list that changed is drawn again, which keeps the focus and a click in progress.
function drawList(selector, entries, makeRow) {
  const key = JSON.stringify(entries);
  if (drawn.get(selector) !== key) find(selector).replaceChildren(...entries.map(makeRow));
  drawn.set(selector, key);
}

function makeClassRow({ name, count: photos }) {
  const review = element("button", { title: `See the photos labelled ${name}` }, element("span", {}, name), element("b", {}, number(photos)));
  const more = element("button", { className: "link", title: `Find more photos of ${name}` }, "more");
  Object.assign(review.dataset, { queue: "labelled", label: name });
  Object.assign(more.dataset, { queue: "label", label: name });
  return element("li", {}, review, more);
}
