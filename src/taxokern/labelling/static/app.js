// The commands, and the loop that keeps the page in touch with the server.

import { ask, showContact } from "./alarms.js";
import { get, post } from "./api.js";
import { listen } from "./controls.js";
import { count, find } from "./dom.js";
import { drawSheet, focusCursor, indexInNextRow, updateSheet } from "./grid.js";
import { coarser, loadChecklist, pick } from "./picker.js";
import { allSent, save, say } from "./saving.js";
import { answer, isUnanswered, Sheet } from "./sheet.js";
import { showState, state } from "./sidebar.js";
import { closeZoom, toggleZoom, updateZoom } from "./zoom.js";

const POLL_MS = 1500;
const MOST_REVIEWED = 500;
const QUEUES = [...document.querySelectorAll("nav [data-queue]")].map((tab) => tab.dataset.queue);

let sheet = new Sheet({ queue: "label", label: null, photos: [] });
let query = { queue: "label" };
let isBusy = false;

function redraw() {
  updateSheet(sheet);
  updateZoom(sheet.current);
}

function show(grid, isPreparing = state.extracting) {
  closeZoom();
  sheet = new Sheet(grid);
  drawSheet(sheet, isPreparing);
  redraw();
  focusCursor(sheet, { scroll: false });
}

// Commands are ignored while the sheet is being replaced, as they were meant for the old one.
async function exclusively(task) {
  find("#sheet").ariaBusy = isBusy = true;
  try {
    await allSent();
    await task();
  } catch (error) {
    await ask("That did not work", [error.message]);
  }
  find("#sheet").ariaBusy = isBusy = false;
}

async function load(wanted) {
  const size = wanted.queue === "labelled" ? { size: MOST_REVIEWED } : {};
  const [grid] = await Promise.all([get("grid", { ...wanted, ...size }), loadChecklist()]);
  query = wanted;
  show(grid);
}

const open = (wanted) => exclusively(() => load(wanted));

// A batch is made only once earlier answers are through, since one of those may fail.
function finishSheet(makeBatch) {
  exclusively(async () => {
    const batch = makeBatch();
    const isEmpty = !batch.answers.length && !batch.rejected?.length && !batch.skipped?.length;
    if (!isEmpty && !(await save(batch))) return;
    query = { queue: QUEUES.includes(sheet.queue) ? sheet.queue : "label" };
    // If the next photos fail to load, these must not stay up as if unanswered.
    await load(query).catch((error) => {
      show({ ...query, label: null, photos: [] }, true);
      throw error;
    });
  });
}

async function saveOne(tile, labels) {
  if (tile.progress === "saving") await allSent();
  Object.assign(tile, { progress: "saving", ticked: false });
  if (sheet.current === tile) sheet.moveToNextOpen();
  redraw();
  focusCursor(sheet, { scroll: true });
  const inFile = await save({ queue: sheet.queue, label: sheet.label, answers: [answer(tile, labels)] });
  Object.assign(tile, inFile ? { progress: "saved", labels: inFile.get(tile.id) } : { progress: "failed" });
  redraw();
  if (inFile) loadChecklist().catch(() => showContact(true));
}

// The names that come to mind for some photos, likeliest first.
function candidates(tiles) {
  const proposed = tiles[0].ticked && sheet.label !== null ? [sheet.label] : [];
  return [...new Set([...proposed, ...tiles.flatMap((tile) => [...tile.labels, ...tile.guesses])])];
}

function suggestions(tiles, coarsely) {
  const names = candidates(tiles).slice(0, 3);
  return coarsely ? coarser(names) : [...names, ...coarser(names.slice(0, 1))];
}

function nameOne({ coarsely = false, kept = [] }) {
  const photos = [sheet.current];
  pick({ title: `Name ${photos[0].id}`, photos, suggested: suggestions(photos, coarsely), kept }, (labels) => saveOne(photos[0], labels));
}

function nameTicked({ coarsely = false }) {
  const photos = sheet.ticked;
  if (!photos.length) return say("Tick some photos first");
  const title = `Name ${count(photos.length, "ticked photo")}`;
  pick({ title, photos, suggested: suggestions(photos, coarsely) }, (labels) => finishSheet(() => sheet.naming(labels)));
}

async function undo() {
  const { undone, conflicts, grid, state: latest } = await post("undo");
  showState(latest);
  say(undone.length ? `Undid the answer for ${count(undone.length, "photo")}` : "Undone", "saved");
  const tileOf = ({ id }) => sheet.tiles.find((tile) => tile.id === id && !isUnanswered(tile));
  if (grid?.photos.length && grid.photos.every(tileOf)) {
    for (const photo of grid.photos) {
      sheet.cursor = sheet.tiles.indexOf(tileOf(photo));
      Object.assign(sheet.current, { labels: photo.labels, ticked: sheet.current.proposed, progress: "open" });
    }
    redraw();
    focusCursor(sheet, { scroll: true });
  } else if (grid) show(grid);
  else await load(query);
  if (conflicts.length) {
    await ask("Some labels were not undone", ["Another tab or a spreadsheet has changed them since:", ...conflicts.map(({ id }) => id)]);
  }
}

const sheetCommands = {
  move({ key }) {
    const step = "→↓".includes(key) ? 1 : -1;
    const index = "↑↓".includes(key) ? indexInNextRow(sheet, step) : sheet.cursor + step;
    if (sheet.tiles[index]) sheet.cursor = index;
  },
  tick: () => sheet.tick(sheet.current, !sheet.current.ticked),
  tickAll() {
    const ticked = !sheet.ticked.length;
    const group = sheet.tiles.filter((tile) => !tile.single);
    for (const tile of ticked && group.length ? group : sheet.tiles) sheet.tick(tile, ticked);
  },
  choose({ choice }) {
    const labels = sheet.choices(sheet.current)[choice];
    if (labels) saveOne(sheet.current, labels);
  },
  name: () => nameOne({}),
  nameCoarsely: () => nameOne({ coarsely: true }),
  addLabel() {
    const { labels, ticked } = sheet.current;
    nameOne({ kept: !labels.length && ticked && sheet.label !== null ? [sheet.label] : labels });
  },
  nameTicked: () => nameTicked({}),
  nameTickedCoarsely: () => nameTicked({ coarsely: true }),
  accept: () => (sheet.acceptance() ? finishSheet(() => sheet.acceptance()) : nameTicked({})),
  skip() {
    sheet.skip(sheet.current);
    sheet.moveToNextOpen();
  },
  skipAll: () => finishSheet(() => sheet.skipping()),
  zoom: toggleZoom,
  similar: () => open({ queue: "similar", photo: sheet.current.id }),
};

const pageCommands = {
  open: ({ queue, label }) => open(label === undefined ? { queue } : { queue, label }),
  nextQueue: () => open({ queue: QUEUES[(QUEUES.indexOf(sheet.queue) + 1) % QUEUES.length] }),
  findClass: () => pick({ title: "Find more photos of a class" }, ([label]) => open({ queue: "label", label })),
  reviewClass: () => pick({ title: "See the labelled photos of a class" }, ([label]) => open({ queue: "labelled", label })),
  undo: () => exclusively(async () => (state.can_undo ? undo() : say("Nothing to undo"))),
  fit: () => find("#fit").disabled || exclusively(async () => showState(await post("fit"))),
  help: () => find("#help").showModal(),
};

function run(command, details) {
  if (isBusy || !state) return;
  if (details.index !== undefined) sheet.cursor = Number(details.index);
  // Buttons give the focus back, so that Enter and Space keep their meaning.
  focusCursor(sheet, { scroll: false });
  if (command in pageCommands) pageCommands[command](details);
  else if (sheet.current) sheetCommands[command](details);
  redraw();
  if (["move", "skip"].includes(command)) focusCursor(sheet, { scroll: true });
}

// An empty queue is asked again, because extraction or a refreshed model may fill it.
async function poll() {
  try {
    const before = state;
    const latest = await get("state");
    if (state === before) showState(latest); // Otherwise a save has brought a newer one.
    showContact(false);
    const empty = sheet;
    if (!empty.tiles.length && !isBusy) {
      const [grid] = await Promise.all([get("grid", query), loadChecklist()]);
      if (sheet === empty && !isBusy) show(grid);
      find("#sheet").ariaBusy = isBusy;
    }
  } catch {
    showContact(true);
  }
  setTimeout(poll, POLL_MS);
}

listen(run);
poll();
