// Problems that stop the work. They are modal, so that nobody goes on labelling past one.

import { element, find } from "./dom.js";

const lost = find("#lost");
const problem = find("#problem");
let asking = Promise.resolve();

export function showContact(isLost) {
  if (!isLost) lost.close();
  else if (!lost.open && !problem.open) lost.showModal();
}

// Resolves to the chosen button's text. Escape chooses the first, which must be the safe one.
export function ask(title, sentences, choices = ["Close"]) {
  const show = (resolve) => {
    lost.close();
    problem.querySelector("h2").textContent = title;
    problem.querySelector("div").replaceChildren(...sentences.map((text) => element("p", {}, text)));
    problem.querySelector("form").replaceChildren(...choices.map((value) => element("button", { value }, value)));
    problem.returnValue = "";
    problem.onclose = () => resolve(problem.returnValue || choices[0]);
    problem.showModal();
  };
  asking = asking.then(() => new Promise(show));
  return asking;
}
