// The list of runs: those that need a person, then the unfinished, then the rest, newest first.

import { addressOf, addressWith, field } from "./address.js";
import { board, isOver, needsOf, standing } from "./board.js";
import { $, h, icon, setIcon, setName, setText } from "./dom.js";
import { ago, count, dollars, folder, plural, processName, runName, tokens } from "./format.js";
import { Rows } from "./rows.js";

const [search, status] = [$("#search"), $("#status")];
const KINDS = {
  active: (run) => !isOver(run.status),
  warnings: (run) => run.warnings > 0,
  ...Object.fromEntries(
    ["completed", "failed", "declined", "cancelled"].map((word) => [
      word,
      (run) => standing(run).word === word,
    ]),
  ),
};
let selected = null;

const rows = new Rows($("#runs"), {
  create: () => h("div", { role: "option" }, icon("waiting"), h("b"), h("time"), h("small"), h("data")),
  update(element, { run, needs }) {
    const [mark, name, when, where, cost] = element.children;
    const { word, tone } = standing(run);
    const state = needs.some((need) => need.question)
      ? { word: "needs you", tone: "asking" }
      : { word, tone };
    const warned = run.warnings && plural(run.warnings, "warning");
    const said = [
      tone !== "warned" && state.word,
      warned,
      run.goal && processName(run),
      folder(run.workspace),
    ];
    element.ariaSelected = run.runId === selected;
    element.title = `${run.runId} in ${run.workspace}`;
    setIcon(mark, state.tone);
    setName(name, runName(run));
    setText(when, ago(run.startedAt));
    setText(where, said.filter(Boolean).join(" · "));
    setText(cost, dollars(run.cost, run.isCostPartial) || tokens(run.cost));
  },
  onPick: ({ key }) => (location.hash = addressOf(key)),
});

/** Those that the filter lets through. */
export function rankedRuns() {
  const [words, isOfKind] = [field("q").toLowerCase().split(/\s+/), KINDS[field("status")] ?? (() => true)];
  const matches = ({ run }) => {
    const text = [run.goal, run.process, processName(run), run.workspace, run.runId, standing(run).word];
    return isOfKind(run) && words.every((word) => text.join(" ").toLowerCase().includes(word));
  };
  const rank = ({ run, needs }) => (needs.length ? 0 : isOver(run.status) ? 2 : 1);
  return [...board.entries]
    .filter(([, entry]) => matches(entry))
    .map(([key, entry]) => ({ key, run: entry.run, needs: needsOf(entry) }))
    .sort((a, b) => rank(a) - rank(b) || b.run.startedAt - a.run.startedAt);
}

export function drawRuns(runId = selected) {
  if (runId !== selected) rows.point((selected = runId));
  if (search.value !== field("q")) search.value = field("q");
  status.value = field("status") in KINDS ? field("status") : "";
  rows.show(rankedRuns());
  const [shown, all] = [rows.items.length, board.entries.size];
  setText($("#run-count"), shown === all ? count(all) : `${count(shown)} of ${count(all)}`);
}

$("#filters").oninput = () => {
  history.replaceState(null, "", addressWith({ q: search.value, status: status.value }));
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
