// Making elements and phrases. Children that are strings become text, never markup.

export const find = (selector) => document.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// Rewriting unchanged text would drop the reader's selection, and repeat it to a screen reader.
export function setText(selector, text) {
  const target = find(selector);
  if (target.textContent !== text) target.textContent = text;
}

export const number = (n) => n.toLocaleString("en");
export const count = (n, noun, plural = `${noun}s`) => `${number(n)} ${n === 1 ? noun : plural}`;
export const listed = (labels) => labels.join(" + ") || "no label";
