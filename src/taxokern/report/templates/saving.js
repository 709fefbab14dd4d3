// Saving: a figure is redrawn as SVG from where the browser has laid out its parts.

const SVG = "http://www.w3.org/2000/svg";
const PAINT = ["fill", "stroke", "stroke-width", "stroke-dasharray", "stroke-linecap", "vector-effect"];

// A file is named after the last heading before it.
function fileName(element, suffix) {
  const before = (heading) => heading.compareDocumentPosition(element) & Node.DOCUMENT_POSITION_FOLLOWING;
  const heading = element.closest("details")?.querySelector("summary b") ?? [...document.querySelectorAll("h1, h2, h3")].findLast(before);
  const words = heading.textContent.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? ["taxokern"];
  return `${words.join("-").slice(0, 60)}.${suffix}`;
}

function drawing(figure) {
  figure.classList.add("saving");
  const svg = document.createElementNS(SVG, "svg");
  const add = (tag, attributes, shape = document.createElementNS(SVG, tag)) => {
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    return svg.appendChild(shape);
  };
  const origin = figure.getBoundingClientRect();
  const size = { width: 0, height: 0 };
  const place = (part) => {
    const { left, top, width, height } = part.getBoundingClientRect();
    const box = { x: left - origin.left + 8, y: top - origin.top + 8, width, height };
    for (const side in box) box[side] = Math.round(10 * box[side]) / 10;
    size.width = Math.max(size.width, box.x + width + 8);
    size.height = Math.max(size.height, box.y + height + 8);
    return box;
  };

  function drawText(node, style) {
    const range = document.createRange();
    range.selectNodeContents(node);
    const box = place(range);
    const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
    const font = { "font-size": style.fontSize, "font-weight": style.fontWeight, fill: style.color };
    const turn = style.writingMode === "vertical-rl" ? { transform: `rotate(-90 ${x} ${y})` } : {};
    // XML cannot hold control characters.
    add("text", { x, y, dy: ".35em", ...font, ...turn }).textContent = node.data.replace(/\p{Cc}/gu, " ").trim();
  }

  function drawInline(element) {
    const copy = element.cloneNode(true);
    const shapes = copy.querySelectorAll("*");
    element.querySelectorAll("*").forEach((shape, at) => {
      const style = getComputedStyle(shape);
      for (const name of PAINT) shapes[at].setAttribute(name, style.getPropertyValue(name));
    });
    add("svg", { ...place(element), overflow: "visible" }, copy);
  }

  function draw(element) {
    if (!element.checkVisibility()) return;
    if (element.matches("svg")) return drawInline(element);
    if (element.matches("img")) return add("image", { ...place(element), href: element.src });
    const style = getComputedStyle(element);
    if (!["rgba(0, 0, 0, 0)", "rgb(255, 255, 255)"].includes(style.backgroundColor)) {
      const gap = element.matches("td") ? { stroke: "#fff" } : {};
      add("rect", { ...place(element), fill: style.backgroundColor, ...gap });
    }
    for (const node of element.childNodes) {
      if (node.nodeType === Node.ELEMENT_NODE) draw(node);
      else if (node.data.trim() && style.fontSize !== "0px") drawText(node, style);
    }
  }

  add("rect", { width: "100%", height: "100%", fill: "#fff" });
  draw(figure);
  const font = { "font-family": getComputedStyle(figure).fontFamily, "text-anchor": "middle" };
  figure.classList.remove("saving");
  const root = { width: Math.ceil(size.width), height: Math.ceil(size.height), ...font };
  for (const [name, value] of Object.entries(root)) svg.setAttribute(name, value);
  svg.setAttribute("viewBox", `0 0 ${root.width} ${root.height}`);
  return new XMLSerializer().serializeToString(svg);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".downloads a")) target.download = fileName(target, "csv");
  if (!target.matches("[data-save-svg]")) return;
  const link = document.createElement("a");
  const figure = target.closest("figure");
  link.href = figure.matches(".drawn") ? figure.querySelector("img").src : URL.createObjectURL(new Blob([drawing(figure)], { type: "image/svg+xml" }));
  link.download = fileName(target, "svg");
  link.click();
});
