// A change: every file, the protected ones first, and the whole diff of each.

import { connection } from "./connection.js";
import { h, icon } from "./dom.js";
import { count, plural, visible } from "./format.js";

const BLOCK_LINES = 200; // A block is laid out only when it is near the screen.

/** The change of `whose`, which has a runId or an effectId. `onSettled` hears whether it loaded. */
export function changesOf(whose, onSettled = () => {}, knownFiles = []) {
  const section = h("section", { class: "changes" }, ...listing(knownFiles), h("p", {}, "Loading the diff…"));
  const load = async () => {
    try {
      section.replaceChildren(...drawn(await filesOf(whose)));
      onSettled(true);
    } catch (error) {
      const problem = h("p", { class: "problem", role: "alert" }, `The diff is not shown. ${error.message}`);
      section.replaceChildren(
        ...listing(knownFiles),
        problem,
        h("button", { onclick: load }, "Load the diff"),
      );
      onSettled(false);
    }
  };
  load();
  return section;
}

async function filesOf(whose) {
  let all;
  const onItem = ({ files = [], protected: guarded = [], index, lines = [] }) => {
    const paths = new Set(guarded);
    all ??= files.map((file) => ({ ...file, isProtected: paths.has(file.path), lines: [] }));
    if (index !== undefined) all[index].lines.push(...lines);
  };
  await connection.call("colouredDiff", whose, { onItem });
  return all.toSorted((a, b) => b.isProtected - a.isProtected);
}

function drawn(files) {
  if (!files.length) return [h("p", {}, "No file has changed.")];
  const diffs = files.map((file) => {
    const head = h("summary", {}, icon("chevron"), h("code", {}, visible(file.path)), ...facts(file));
    return h("details", { open: "" }, head, ...blocks(file.lines));
  });
  return [...listing(files, (i) => diffs[i].scrollIntoView()), h("div", { class: "diff" }, ...diffs)];
}

function listing(files, goTo) {
  if (!files.length) return [];
  const item = (file, i) => {
    const name = h("code", {}, visible(file.path));
    return h("li", {}, goTo ? h("button", { onclick: () => goTo(i) }, name) : name, ...facts(file));
  };
  const list = h("ul");
  files.forEach((file, i) => list.append(item(file, i)));
  return [h("h4", {}, `${plural(files.length, "file")} changed`), list];
}

const facts = ({ status, added = 0, removed = 0, isProtected }) => [
  isProtected && h("span", { class: "pill", "data-tone": "warned" }, " protected"),
  h("small", {}, ` ${status} `, h("ins", {}, `+${count(added)}`), " ", h("del", {}, `-${count(removed)}`)),
];

function blocks(lines) {
  const numbers = { old: 0, new: 0 };
  const row = ([kind, text]) => {
    if (kind === "hunk") {
      const [, oldStart, newStart] = text.match(/-(\d+).*? \+(\d+)/);
      numbers.old = Number(oldStart);
      numbers.new = Number(newStart);
    }
    if (kind === "hunk" || text.startsWith("\\")) return h("div", { class: "hunk" }, text);
    const number = kind === "removed" ? numbers.old : numbers.new;
    if (kind !== "added") numbers.old++;
    if (kind !== "removed") numbers.new++;
    return h("div", { class: kind, "data-number": number }, text);
  };
  return Array.from({ length: Math.ceil(lines.length / BLOCK_LINES) }, (_, i) => {
    const block = h("pre", {}, ...lines.slice(i * BLOCK_LINES, (i + 1) * BLOCK_LINES).map(row));
    block.style.setProperty("--lines", block.children.length);
    return block;
  });
}
