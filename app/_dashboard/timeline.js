// A run's effects and those of its child runs, a row each, as bars on one axis of time.

import { showEffect } from "./detail.js";
import { $, following, h, icon, setIcon, setText, setTexts } from "./dom.js";
import { dollars, duration, hue, tone } from "./format.js";
import { Rows } from "./rows.js";
import { scaleOf } from "./scale.js";

const TICKS = [0, 0.25, 0.5, 0.75, 1];
const IDLE = ["breakpoint", "question", "sleep", "subprocess"];

const collapsed = new Set();
let all = [];
let scale, end, selected, isChosen;

const rows = new Rows($("#effects"), {
  create: () =>
    h(
      "div",
      { role: "treeitem" },
      h("span", { class: "name" }, icon("waiting"), h("span"), icon("chevron")),
      h("span", { class: "by" }),
      h("span", { class: "track" }, h("i", { class: "queued" }), h("i", { class: "bar" })),
      h("time"),
      h("data"),
    ),
  update: drawRow,
  onMove: choose,
  onPick(item, event) {
    const toggles = event.type === "keydown" || event.target.closest("[data-tone=chevron]");
    if (item.hasChildren && toggles) collapse(item, !collapsed.has(item.key));
    choose(item);
  },
});

rows.scroller.addEventListener("keydown", ({ key }) => {
  const item = rows.current;
  if (item?.hasChildren && ["ArrowLeft", "ArrowRight"].includes(key)) {
    collapse(item, key === "ArrowLeft");
  }
});

export function resetTimeline() {
  [all, selected, isChosen] = [[], null, false];
  rows.show([]);
}

export function drawTimeline(tree, until) {
  const start = tree.summary.startedAt;
  [all, end] = [[...itemsOf(tree, [])], until];
  const work = all.map((item) => item.node).filter((node) => !IDLE.includes(node.kind));
  scale = scaleOf(work.map((node) => [node.startedAt, node.endedAt ?? end]), start, end);
  setTexts($("#ticks"), "span", TICKS.map((x) => (x ? duration(scale.timeAt(x) - start) : "0")));

  const item = inFocus();
  rows.point((selected = item?.key));
  if (isChosen) showRows();
  else following(rows.scroller, showRows);
  showEffect(item);
}

function* itemsOf(tree, ancestors) {
  const { runId } = tree.run;
  for (const node of tree.nodes) {
    const [key, child] = [`${runId}-at-${node.seq}`, tree.children[node.childRunId]];
    yield { key, node, runId, ancestors, hasChildren: Boolean(child?.nodes.length) };
    if (child) yield* itemsOf(child, [...ancestors, key]);
  }
}

/** Until the person chooses an effect, the one that is at work, or else the latest task. */
function inFocus() {
  const current = all.find((item) => item.key === selected);
  const tasks = all.filter(({ node }) => ["agent", "shell"].includes(node.kind));
  const running = tasks.filter(({ node }) => node.status === "running");
  if (current && (isChosen || running.includes(current))) return current;
  return running[0] ?? tasks.at(-1) ?? all.at(-1);
}

function showRows() {
  rows.show(all.filter((item) => !item.ancestors.some((key) => collapsed.has(key))));
}

function choose(item) {
  [selected, isChosen] = [item.key, true];
  rows.draw();
  showEffect(item);
}

function collapse(item, wanted) {
  collapsed[wanted ? "add" : "delete"](item.key);
  showRows();
}

function drawRow(element, { key, node, ancestors, hasChildren }) {
  const [name, by, track, time, cost] = element.children;
  const [mark, title] = name.children;
  const isAgent = node.kind === "agent" && !["creche", "queue"].includes(node.by);
  const state = ["breakpoint", "question"].includes(node.kind) && !node.endedAt ? "asking" : tone(node.status);
  const until = node.endedAt ?? end;
  const isQueued = node.status === "waiting" && ["creche", "queue"].includes(node.by);
  const launched = node.launchedAt ?? (isQueued ? until : node.startedAt);
  const who = node.kind === "subprocess" ? "child run" : node.by === "creche" ? node.kind : node.by;

  Object.assign(element.dataset, { tone: state, kind: node.kind, status: node.status });
  element.classList.toggle("agent", isAgent);
  element.ariaLevel = ancestors.length + 1;
  element.ariaSelected = key === selected;
  element.ariaExpanded = hasChildren ? !collapsed.has(key) : null;
  element.ariaLabel = `${node.title}, ${who}, ${node.status}`;
  element.style.setProperty("--depth", ancestors.length);
  element.style.setProperty("--hue", hue(node.by));
  track.style.setProperty("--asked", scale.place(node.startedAt));
  track.style.setProperty("--from", scale.place(launched));
  track.style.setProperty("--to", scale.place(until));
  setIcon(mark, state);
  setText(title, (title.title = node.title));
  setText(by, who);
  setText(time, node.kept ? "kept" : duration(until - node.startedAt));
  const isUnknown = isAgent && node.endedAt && !node.kept;
  setText(cost, dollars(node.cost) || (isUnknown ? "unknown" : ""));
}
