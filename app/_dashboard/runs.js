// The list of runs: those that need a person, then the unfinished, then the rest, newest first.

import { addressOf } from "./address.js";
import { board, isOver, needsOf } from "./board.js";
import { $, h, icon, setIcon, setText } from "./dom.js";
import { ago, count, dollars, folder, tokens, tone } from "./format.js";
import { Rows } from "./rows.js";

const [search, status] = [$("#search"), $("#status")];
let selected = null;

const rows = new Rows($("#runs"), {
  create: () =>
    h("div", { role: "option" }, icon("waiting"), h("b"), h("time"), h("small"), h("data")),
  update(element, { run, needs }) {
    const [mark, name, when, where, cost] = element.children;
    const asks = needs.some((need) => need.question);
    element.ariaSelected = run.runId === selected;
    element.title = `${run.runId} in ${run.workspace}`;
    setIcon(mark, asks ? "asking" : tone(run.status));
    setText(name, run.process);
    setText(when, ago(run.startedAt));
    setText(where, `${folder(run.workspace)} · ${asks ? "needs you" : run.status}`);
    setText(cost, dollars(run.cost) || tokens(run.cost));
  },
  onPick: ({ key }) => (location.hash = addressOf(key)),
});

export function rankedRuns() {
  const rank = ({ run, needs }) => (needs.length ? 0 : isOver(run.status) ? 2 : 1);
  return [...board.entries]
    .map(([key, entry]) => ({ key, run: entry.run, needs: needsOf(entry) }))
    .sort((a, b) => rank(a) - rank(b) || b.run.startedAt - a.run.startedAt);
}

export function drawRuns(runId = selected) {
  if (runId !== selected) rows.point((selected = runId));
  const words = search.value.toLowerCase().split(/\s+/);
  const matches = ({ run }) => {
    const text = `${run.process} ${run.workspace} ${run.runId} ${run.status}`.toLowerCase();
    const hasStatus = !status.value || status.value.includes(run.status);
    return hasStatus && words.every((word) => text.includes(word));
  };
  rows.show(rankedRuns().filter(matches));
  const [shown, all] = [rows.items.length, board.entries.size];
  setText($("#run-count"), shown === all ? count(all) : `${count(shown)} of ${count(all)}`);
}

$("#filters").oninput = () => {
  rows.scroller.scrollTop = 0;
  drawRuns();
};

search.onkeydown = (event) => {
  if (!["Enter", "ArrowDown"].includes(event.key) || !rows.items.length) return;
  event.preventDefault();
  rows.reveal(rows.items[0]);
  rows.scroller.focus();
  if (event.key === "Enter") rows.onPick(rows.current);
};

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea")) return;
  event.preventDefault();
  search.focus();
});
