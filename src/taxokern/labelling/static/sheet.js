// One screenful of photos, what the person has done to them, and the answers that follow from it.

const NAMED_SINGLY = ["uncertain", "unfamiliar", "random", "doubtful"];

export class Sheet {
  constructor({ queue, label, remaining, photos }) {
    Object.assign(this, { queue, label, remaining, cursor: 0 });
    // A tile's progress is "open", "skipped", "saving", "saved" or "failed".
    const tiles = photos.map((photo) => {
      const ticked = photo.ticked || queue === "labelled";
      return { ...photo, ticked, proposed: ticked, single: NAMED_SINGLY.includes(photo.why), progress: "open" };
    });
    this.tiles = [...tiles.filter((tile) => !tile.single), ...tiles.filter((tile) => tile.single)];
  }

  get current() {
    return this.tiles[this.cursor];
  }

  get unanswered() {
    return this.tiles.filter(isUnanswered);
  }

  get ticked() {
    return this.unanswered.filter((tile) => tile.ticked);
  }

  // The photos that were offered as belonging, and that the person took out.
  get unticked() {
    return this.unanswered.filter((tile) => tile.proposed && !tile.ticked && tile.progress === "open");
  }

  tick(tile, ticked) {
    if (isUnanswered(tile)) Object.assign(tile, { ticked, progress: "open" });
  }

  skip(tile) {
    if (isUnanswered(tile)) Object.assign(tile, { ticked: false, progress: "skipped" });
  }

  moveToNextOpen() {
    const next = this.tiles.findIndex((tile, index) => index > this.cursor && tile.progress === "open");
    if (next >= 0) this.cursor = next;
  }

  // The answers that a tile offers at one click. A photo in the group has room for one.
  choices(tile) {
    if (!isUnanswered(tile) || tile.progress === "skipped") return [];
    if (!tile.single) {
      const rivals = tile.ticked || tile.labels.length ? [] : tile.guesses.filter((name) => name !== this.label);
      return rivals.slice(0, 1).map((name) => [name]);
    }
    const guesses = tile.guesses.filter((name) => !tile.labels.includes(name)).map((name) => [name]);
    return (tile.labels.length ? [tile.labels, ...guesses] : guesses).slice(0, 3);
  }

  // What the main button saves, or null if the ticked photos need a name first.
  acceptance() {
    if (this.queue === "labelled") {
      const without = (tile) => tile.labels.filter((name) => name !== this.label);
      return { queue: this.queue, label: this.label, answers: this.unticked.map((tile) => answer(tile, without(tile))) };
    }
    if (this.queue === "doubtful") return this.batch((tile) => tile.labels, null);
    if (this.label === null && this.ticked.length) return null;
    return this.batch((tile) => (tile.labels.includes(this.label) ? tile.labels : [this.label]), this.label);
  }

  naming(labels) {
    return this.batch(() => labels, labels[0] ?? null);
  }

  skipping() {
    return { queue: this.queue, label: this.label, answers: [], skipped: ids(this.unanswered) };
  }

  batch(labelsOf, label) {
    const { queue, ticked } = this;
    // That a photo is no copy says nothing about its class.
    const rejected = queue === "duplicates" ? [] : this.unticked;
    const left = this.unanswered.filter((tile) => !tile.ticked && !rejected.includes(tile));
    const answers = ticked.map((tile) => answer(tile, labelsOf(tile)));
    return { queue, label, answers, rejected: ids(rejected), skipped: ids(left) };
  }
}

export const isUnanswered = (tile) => !["saving", "saved"].includes(tile.progress);
export const answer = (tile, labels) => ({ id: tile.id, labels, was: tile.labels });
const ids = (tiles) => tiles.map((tile) => tile.id);
