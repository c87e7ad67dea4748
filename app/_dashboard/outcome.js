// How a run has ended, what to do next, and its warnings.

import { standing } from "./board.js";
import { $, command, h, whenChanged, withCode } from "./dom.js";
import { plural } from "./format.js";
import { reveal } from "./timeline.js";
import { laidOut } from "./values.js";

const HEADINGS = {
  completed: "Result",
  failed: "It failed",
  declined: "It was declined",
  cancelled: "It was cancelled",
};

/** Draws the run's end and its warnings. `culprit` is the timeline's item that ended it, if any did. */
export function drawOutcome(tree, culprit) {
  const { run, summary } = tree;
  const { word, tone } = standing(summary);
  const panel = $("#outcome");
  panel.hidden = !(word in HEADINGS) || (word === "completed" && run.output === null);
  panel.dataset.tone = tone === "warned" ? "done" : tone;
  whenChanged(panel, [run.runId, word], () => {
    const body =
      word === "completed" ? [h("div", { class: "value" }, laidOut(run.output))] : why(tree, culprit);
    panel.replaceChildren(h("h2", {}, HEADINGS[word]), ...body);
  });
  drawWarnings(tree);
}

function drawWarnings({ run, summary }) {
  const warnings = $("#warnings");
  warnings.hidden = !run.warnings.length;
  whenChanged(warnings, run.warnings, () => {
    const items = run.warnings.map((warning) => h("li", {}, ...withCode(warning)));
    warnings.replaceChildren(
      h("h2", {}, plural(summary.warnings, "warning")),
      h("ul", { tabindex: 0 }, ...items),
    );
  });
}

function why({ run, summary, raised }, culprit) {
  // One exception's class and line of Python are for whoever wrote the process, and stand apart.
  const exception = raised.length === 1 && raised[0].message ? raised[0] : undefined;
  const cause = exception?.message ?? run.error ?? "";
  const origin = [exception?.name, exception?.location].filter(Boolean).join(" at ");
  const { node } = culprit ?? {};
  const task = node && h("button", { class: "link", onclick: () => reveal(culprit.key) }, node.title);
  const again = summary.isDeclined ? "To be asked again: " : "To keep its results and do the rest: ";
  const facts = [task && h("span", {}, "Last error: ", task), origin && h("span", {}, origin)];
  const parts = [h("p", { class: "cause" }, ...withCode(cause))];
  if (!summary.isDeclined && facts.some(Boolean)) parts.push(h("p", { class: "facts" }, ...facts));
  if (!summary.parentId) parts.push(h("p", {}, again, command(`creche fork ${run.runId}`)));
  return parts;
}
