// Whatever a task or a process has given, laid out for reading.

import { h } from "./dom.js";
import { count } from "./format.js";

const FIRST_ITEMS = 50;
const MOST_CHARS = 200_000; // Laying out much more would freeze the page.
const MOST_COLUMNS = 6;

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const isPlain = (value) => value === null || typeof value !== "object";

export function laidOut(value) {
  if (isPlain(value)) return text(value);
  if (!Object.keys(value).length) return text(null);
  if (isObject(value)) {
    const { summary, ...rest } = value;
    if (typeof summary === "string") {
      return h("div", { class: "parts" }, text(summary), Object.keys(rest).length && laidOut(rest));
    }
    const pair = ([name, inner]) => h("div", {}, h("dt", {}, name), h("dd", {}, laidOut(inner)));
    return some(h("dl"), Object.entries(value), pair);
  }
  const isFlat = value.every((item) => isObject(item) && Object.values(item).every(isPlain));
  const names = isFlat ? [...new Set(value.flatMap(Object.keys))] : [];
  if (!names.length || names.length > MOST_COLUMNS) {
    return some(h("ul"), value, (item) => h("li", {}, laidOut(item)));
  }
  const row = (item) => h("tr", {}, ...names.map((name) => h("td", {}, String(item[name] ?? ""))));
  const table = h("table", {}, h("tr", {}, ...names.map((name) => h("th", { scope: "col" }, name))));
  return h("div", { class: "wide", tabindex: 0 }, some(table, value, row));
}

function text(value) {
  if (value === null || value === "") return h("p", { class: "none" }, "none");
  const whole = typeof value === "boolean" ? (value ? "yes" : "no") : String(value);
  const rest = whole.length > MOST_CHARS && "\n… `creche events --json` has the rest.";
  return h("p", {}, whole.slice(0, MOST_CHARS), rest);
}

/** Fills `parent` with the first items, and gives it with a button for the others. */
function some(parent, items, build) {
  const onclick = () => {
    for (const item of items.slice(FIRST_ITEMS)) parent.append(build(item));
    more.remove();
  };
  const more = h("button", { class: "quiet", onclick }, `Show all ${count(items.length)}`);
  parent.append(...items.slice(0, FIRST_ITEMS).map(build));
  return items.length > FIRST_ITEMS ? h("div", {}, parent, more) : parent;
}
