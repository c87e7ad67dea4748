// A run's effects and those of its child runs, a row each, as bars on one axis of time.

import { addressWith } from "./address.js";
import { showEffect } from "./detail.js";
import { $, following, h, icon, setIcon, setName, setText, setTexts } from "./dom.js";
import { countShown, dollars, duration, hasEveryWord, hue, plural, tone } from "./format.js";
import { isBeingRead } from "./output.js";
import { Rows } from "./rows.js";
import { scaleOf } from "./scale.js";

const TICKS = [0, 0.25, 0.5, 0.75, 1];
const IDLE = ["breakpoint", "question", "sleep", "subprocess"];
const ROUTINE = ["checkpoint", "changes", "strays", "query", "step", "worktree"];

const isFailure = ({ node }) => node.status === "failed" && !node.isRejected;
const KINDS = {
  "": () => true,
  tasks: (item) => isFailure(item) || !ROUTINE.includes(item.node.kind),
  failures: isFailure,
};

const search = $("#find");
const kind = $("#kind");
const collapsed = new Set();
let all = [];
let scale = null;
let end = 0;
let selected = null; // The key of the item whose detail is shown.
let isChosen = false; // By the person. Until then, the selection follows the work.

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
  all = [];
  selected = null;
  isChosen = false;
  clearFilters();
  rows.show([]);
}

function clearFilters() {
  search.value = "";
  kind.value = "";
}

/** Draws the rows. Gives the item whose failure ended the run, if one did, and opens on that. */
export function drawTimeline(tree, until) {
  const start = tree.summary.startedAt;
  all = [...itemsOf(tree, [])];
  end = until;
  const work = all.map((item) => item.node).filter((node) => !IDLE.includes(node.kind));
  scale = scaleOf(
    work.map((node) => [node.startedAt, node.endedAt ?? end]),
    start,
    end,
  );
  setTexts(
    $("#ticks"),
    "span",
    TICKS.map((x) => (x ? duration(scale.timeAt(x) - start) : "0")),
  );

  const culprit = tree.run.status === "failed" ? culpritOf(tree) : undefined;
  if (culprit && !isChosen) {
    showRows();
    pick(culprit);
  }
  const item = inFocus();
  selected = item?.key;
  rows.point(selected);
  if (isChosen) showRows();
  else following(rows.scroller, showRows);
  showEffect(item);
  return culprit;
}

/** Chooses an item, even if it was filtered out or folded away, and scrolls to what it did. */
export function reveal(key) {
  clearFilters();
  location.hash = addressWith({ view: "" });
  pick(all.find((item) => item.key === key));
  requestAnimationFrame(() => $("#detail").scrollIntoView({ block: "nearest" }));
}

function pick(item) {
  for (const key of item.ancestors) collapsed.delete(key);
  showRows();
  rows.reveal(item);
  choose(item);
}

function culpritOf(tree) {
  const item = all.find(({ node }) => tree.culprit && node.effectId === tree.culprit);
  const child = tree.children[item?.node.childRunId];
  return (child && culpritOf(child)) ?? item;
}

/** An item for each node, depth first. All in a child run that a fork has kept is kept too. */
function* itemsOf(tree, ancestors, isKept = false) {
  const { runId } = tree.run;
  for (const node of tree.nodes) {
    const key = `${runId}-at-${node.seq}`;
    const child = tree.children[node.childRunId];
    const shown = isKept ? { ...node, kept: true, cost: undefined } : node;
    yield { key, node: shown, runId, ancestors, hasChildren: Boolean(child?.nodes.length) };
    if (child) yield* itemsOf(child, [...ancestors, key], isKept || child.summary.parentId !== runId);
  }
}

/** The item to show: the one that the person chose, or one that is at work, or the latest task. */
function inFocus() {
  const current = all.find((item) => item.key === selected);
  const tasks = all.filter(({ node }) => ["agent", "shell"].includes(node.kind));
  const running = tasks.filter(({ node }) => node.status === "running");
  if (current && (isChosen || isBeingRead() || running.includes(current))) return current;
  return running[0] ?? tasks.at(-1) ?? all.at(-1);
}

function showRows() {
  const shown = all.filter((item) => matches(item) && !item.ancestors.some((key) => collapsed.has(key)));
  rows.show(shown);
  const failures = all.filter(isFailure).length;
  setText($("#effect-count"), countShown(shown.length, all.length));
  $("#next-failure").hidden = !failures;
  setText(
    $("#next-failure"),
    failures === 1 ? "Go to the failure" : `Next of ${plural(failures, "failure")}`,
  );
}

function matches(item) {
  const { node } = item;
  const text = `${node.title} ${node.by} ${node.kind} ${node.effectId}`;
  return KINDS[kind.value](item) && hasEveryWord(text, search.value);
}

function onFilter() {
  rows.scroller.scrollTop = 0;
  showRows();
}

search.oninput = onFilter;
kind.oninput = onFilter;

$("#next-failure").onclick = () => {
  const from = isChosen ? all.findIndex((item) => item.key === selected) + 1 : 0;
  const next = [...all.slice(from), ...all].find(isFailure);
  if (!matches(next)) search.value = "";
  pick(next);
};

function choose(item) {
  selected = item.key;
  isChosen = true;
  rows.draw();
  showEffect(item);
}

function collapse(item, wanted) {
  if (wanted) collapsed.add(item.key);
  else collapsed.delete(item.key);
  showRows();
}

function toneOf(node) {
  if (["breakpoint", "question"].includes(node.kind) && !node.endedAt) return "asking";
  return node.isRejected ? "cancelled" : tone(node.status);
}

function whoDoes(node) {
  if (node.kind === "subprocess") return "child run";
  return node.by === "creche" ? node.kind : node.by;
}

function drawRow(element, { key, node, ancestors, hasChildren }) {
  const [name, by, track, time, cost] = element.children;
  const [mark, title] = name.children;
  const isAgent = node.kind === "agent" && !["creche", "queue"].includes(node.by);
  const state = toneOf(node);
  const until = node.endedAt ?? end;
  const isQueued = node.status === "waiting" && ["creche", "queue"].includes(node.by);
  const launched = node.launchedAt ?? (isQueued ? until : node.startedAt);
  const who = whoDoes(node);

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
  setName(title, node.title);
  setText(by, node.attempts?.length > 1 ? `${node.attempts.length} tries, ${who}` : who);
  by.title = node.attempts?.map((attempt) => attempt.by).join(", then ") ?? "";
  setText(time, node.kept ? "kept" : duration(until - node.startedAt));
  const isUnknown = isAgent && node.endedAt && !node.kept;
  setText(cost, dollars(node.cost, node.isCostPartial) || (isUnknown ? "unknown" : ""));
}
