// Sends answers one batch at a time, and says "saved" only after the server has.

import { ask } from "./alarms.js";
import { post } from "./api.js";
import { count, find, listed } from "./dom.js";
import { showState } from "./sidebar.js";

let last = Promise.resolve();
let waiting = 0;

addEventListener("beforeunload", (event) => {
  if (waiting) event.preventDefault();
});

export function say(text, className = "") {
  Object.assign(find("#status"), { textContent: text, className, title: text });
}

export const allSent = () => last;

// Resolves to a Map from each answered photo to its labels in the file, or to null if it failed.
export function save(batch) {
  waiting += 1;
  say("Saving…");
  last = last.then(() => deliver({ answers: [], rejected: [], skipped: [], ...batch })).finally(() => (waiting -= 1));
  return last;
}

export const sameLabels = (a, b) => a.length === b.length && a.every((label) => b.includes(label));

async function deliver(batch) {
  const reply = await postUntilAnswered(batch);
  if (!reply) return null;
  showState(reply.state);
  const inFile = new Map([...batch.answers, ...reply.conflicts].map(({ id, labels }) => [id, labels]));
  const refused = batch.answers.filter(({ id, labels }) => !sameLabels(labels, inFile.get(id)));
  if (waiting === 1) report(batch.answers.filter((answer) => !refused.includes(answer)), refused);
  if (refused.length && (await overrules(refused, inFile))) {
    const answers = refused.map((answer) => ({ ...answer, was: inFile.get(answer.id) }));
    const second = await deliver({ ...batch, answers, rejected: [], skipped: [] });
    second?.forEach((labels, id) => inFile.set(id, labels));
  }
  return inFile;
}

async function postUntilAnswered(batch) {
  for (;;) {
    try {
      return await post("answers", batch);
    } catch (error) {
      say("Not saved", "failed");
      const sentences = [error.message, "Your earlier answers are safe."];
      const choice = await ask("Your answer was not saved", sentences, ["Try again", "Leave it unsaved"]);
      if (choice !== "Try again") return null;
      say("Saving…");
    }
  }
}

function report(saved, refused) {
  const names = new Set(saved.map(({ labels }) => listed(labels)));
  if (saved.length) say(`Saved ${count(saved.length, "photo")}${names.size === 1 ? `: ${[...names]}` : ""}`, "saved");
  else say(refused.length ? "Kept the labels in the file" : "No labels changed");
}

async function overrules(refused, inFile) {
  const sentences = [
    "Another tab or a spreadsheet changed the file while you were looking.",
    ...refused.map(({ id, labels }) => `${id}: the file has ${listed(inFile.get(id))}, and you said ${listed(labels)}.`),
  ];
  const title = `Your answer for ${count(refused.length, "photo")} was not saved`;
  return (await ask(title, sentences, ["Keep what the file has", "Use my answer"])) === "Use my answer";
}
