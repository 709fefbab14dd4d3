// The names that can be given, and which of them suit what was typed.

const MOST_SHOWN = 50;

const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_]+/g, " ").trim();

export class Checklist {
  constructor(names) {
    this.entries = new Map(
      names.map((entry) => [entry.name, { ...entry, key: plain(entry.name), text: plain(`${entry.name} ${entry.description}`) }]),
    );
  }

  // The groups that hold a class, smallest first.
  ancestors(name) {
    const parent = this.entries.get(name)?.parent;
    return parent ? [parent, ...this.ancestors(parent)] : [];
  }

  // A new class comes last, and never differs from a known one by capitals or accents alone.
  search(typed, suggested) {
    const query = plain(typed);
    const words = query.split(" ");
    const closeness = ({ key, text }) => {
      if (!query) return 0;
      if (key === query) return 0;
      if (key.startsWith(query)) return 1;
      return words.every((word) => ` ${text}`.includes(` ${word}`)) ? 2 : 3;
    };
    const preference = ({ name, coarse }) => (suggested.includes(name) ? suggested.indexOf(name) : suggested.length + Number(coarse));
    const found = [...this.entries.values()]
      .filter(({ text }) => words.every((word) => text.includes(word)))
      .sort((a, b) => closeness(a) - closeness(b) || preference(a) - preference(b))
      .slice(0, MOST_SHOWN);
    const isNew = query && found[0]?.key !== query;
    return isNew ? [...found, { name: typed.trim().replace(/\s+/g, " "), isNew }] : found;
  }
}
