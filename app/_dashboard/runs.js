// The list of runs: those that need a person, then the unfinished, then the rest, newest first.

import { addressOf, addressWith, field } from "./address.js";
import { board, isOver, needsOf, standing } from "./board.js";
import { $, h, icon, setIcon, setName, setText } from "./dom.js";
import {
  ago,
  countShown,
  dollars,
  folder,
  hasEveryWord,
  plural,
  processName,
  runName,
  tokens,
} from "./format.js";
import { Rows } from "./rows.js";

const search = $("#search");
const status = $("#status");
const standsAs = (word) => (run) => standing(run).word === word;
const KINDS = {
  active: (run) => !isOver(run.status),
  warnings: (run) => run.warnings > 0,
  completed: standsAs("completed"),
  failed: standsAs("failed"),
  declined: standsAs("declined"),
  cancelled: standsAs("cancelled"),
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

/** The runs that the filter lets through, in the list's order. */
export function rankedRuns() {
  const isOfKind = KINDS[field("status")] ?? (() => true);
  const query = field("q");
  const matches = ({ run }) => {
    const text = [run.goal, run.process, processName(run), run.workspace, run.runId, standing(run).word];
    return isOfKind(run) && hasEveryWord(text.join(" "), query);
  };
  const rank = ({ run, needs }) => {
    if (needs.length) return 0;
    return isOver(run.status) ? 2 : 1;
  };
  return [...board.entries]
    .filter(([, entry]) => matches(entry))
    .map(([key, entry]) => ({ key, run: entry.run, needs: needsOf(entry) }))
    .sort((a, b) => rank(a) - rank(b) || b.run.startedAt - a.run.startedAt);
}

export function drawRuns(runId = selected) {
  if (runId !== selected) rows.point(runId);
  selected = runId;
  if (search.value !== field("q")) search.value = field("q");
  status.value = field("status") in KINDS ? field("status") : "";
  rows.show(rankedRuns());
  setText($("#run-count"), countShown(rows.items.length, board.entries.size));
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
