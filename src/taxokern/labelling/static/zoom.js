// The enlarged photo, which follows the cursor.

import { photoAddress } from "./api.js";
import { find, setText } from "./dom.js";
import { describe } from "./grid.js";
import { isUnanswered } from "./sheet.js";

const dialog = find("#zoom");
const frame = dialog.querySelector(".frame");
const image = frame.firstChild;

export const closeZoom = () => dialog.close();

export function toggleZoom() {
  if (dialog.open) dialog.close();
  else dialog.showModal();
}

export function updateZoom(tile) {
  if (!dialog.open) return;
  if (image.alt !== tile.id) {
    // Browsers keep the old picture up while the next one loads, here under the wrong name.
    image.removeAttribute("src");
    Object.assign(image, { src: photoAddress(tile.id), alt: tile.id });
    frame.classList.remove("magnified");
  }
  const tick = isUnanswered(tile) && (tile.ticked ? "ticked" : "not ticked");
  setText("#zoom p", [tile.id, describe(tile), tick].filter(Boolean).join(" · "));
}

image.addEventListener("click", ({ offsetX, offsetY }) => {
  const [x, y] = [offsetX / image.width, offsetY / image.height];
  frame.classList.toggle("magnified");
  frame.scrollTo(x * image.width - frame.clientWidth / 2, y * image.height - frame.clientHeight / 2);
});
