// Whatever a task or a process has given, laid out for reading.

import { bounded, h } from "./dom.js";
import { count } from "./format.js";

const FIRST_ITEMS = 50;
const ROOMY_COLUMNS = 6; // With more, long texts go beneath their rows.
const MOST_COLUMNS = 8;
const CELL_CHARS = 80;

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const isPlain = (value) => value === null || typeof value !== "object";
const isPlainOrList = (value) => [value].flat().every(isPlain);
const isShort = (value) => isPlain(value) && String(value).length <= CELL_CHARS;

export function laidOut(value) {
  if (isPlain(value)) return text(value);
  if (!Object.keys(value).length) return text(null);
  return isObject(value) ? objectOf(value) : listOf(value);
}

function objectOf(object) {
  const { summary, ...rest } = object;
  if (typeof summary === "string") {
    return h("div", { class: "parts" }, text(summary), Object.keys(rest).length > 0 && laidOut(rest));
  }
  return pairsOf(Object.entries(object));
}

function pairsOf(entries) {
  const pair = ([name, inner]) => h("div", {}, h("dt", {}, name), h("dd", {}, laidOut(inner)));
  return withFirstItems(h("dl"), entries, pair);
}

/** A table if the items are flat objects that are alike enough, and otherwise a list. */
function listOf(items) {
  const isFlat = items.every((item) => isObject(item) && Object.values(item).every(isPlainOrList));
  const names = isFlat ? [...new Set(items.flatMap(Object.keys))] : [];
  const isInAll = (name, test) => items.every((item) => test(item[name] ?? null));
  const columns = names.filter((name) => isInAll(name, names.length > ROOMY_COLUMNS ? isShort : isPlain));
  if (!columns.length || columns.length > MOST_COLUMNS) {
    return withFirstItems(h("ul"), items, (item) => h("li", {}, laidOut(item)));
  }
  const table = h("table", {}, h("tr", {}, ...columns.map((name) => h("th", { scope: "col" }, name))));
  const body = withFirstItems(table, items, (item) => rowsOf(item, columns));
  return h("div", { class: "wide", tabindex: 0 }, body);
}

/** An item's row, and beneath it another for what has no column. */
function rowsOf(item, columns) {
  const cells = columns.map((name) => h("td", {}, String(item[name] ?? "")));
  const others = Object.entries(item).filter(([name, value]) => !columns.includes(name) && String(value ?? ""));
  const beneath = h("tr", {}, h("td", { colspan: columns.length }, pairsOf(others)));
  return h("tbody", {}, h("tr", {}, ...cells), others.length > 0 && beneath);
}

function text(value) {
  if (value === null || value === "") return h("p", { class: "none" }, "none");
  if (typeof value === "boolean") return h("p", {}, value ? "yes" : "no");
  return h("p", {}, bounded(String(value)));
}

/** Fills `parent` with the first items, and gives it with a button for the others. */
function withFirstItems(parent, items, build) {
  const onclick = () => {
    for (const item of items.slice(FIRST_ITEMS)) parent.append(build(item));
    more.remove();
  };
  const more = h("button", { class: "quiet", onclick }, `Show all ${count(items.length)}`);
  parent.append(...items.slice(0, FIRST_ITEMS).map(build));
  return items.length > FIRST_ITEMS ? h("div", {}, parent, more) : parent;
}
