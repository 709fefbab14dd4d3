// Photos: each is embedded once, and a click enlarges it.

for (const image of document.querySelectorAll("img[data-copy-of]")) {
  image.src = document.getElementById(image.dataset.copyOf).src;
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
  else if (target.matches("[data-copy]")) {
    getSelection().selectAllChildren(viewer.querySelector(".file"));
    document.execCommand("copy"); // navigator.clipboard is missing where a page is served by HTTP
  }
});

viewer.addEventListener("keydown", ({ key }) => {
  if (key === "ArrowLeft" || key === "ArrowRight") stepViewer(key === "ArrowLeft" ? -1 : 1);
});

for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("click", ({ target, clientX: x, clientY: y }) => {
    const { left, right, top, bottom } = dialog.getBoundingClientRect();
    if (target === dialog && (x < left || x > right || y < top || y > bottom)) dialog.close();
  });
}
