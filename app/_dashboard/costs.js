// What each agent has cost in a run and its children. What nobody reported is unknown, never 0.

import { addressOf } from "./address.js";
import { $, h, setText } from "./dom.js";
import { count, dollars, hue, plural, tokens } from "./format.js";

export function drawCosts({ run, spending, budget, forkedFrom = {} }) {
  const parts = Object.entries(spending).sort(([, a], [, b]) => b.cost.usd - a.cost.usd);
  const unpriced = parts.reduce((sum, [, part]) => sum + part.unpriced, 0);
  const rows = parts.map(([agent, part]) => {
    const element = row(agent, [plural(part.tasks, "task"), tokens(part.cost)], part.cost, part.unpriced);
    element.style.setProperty("--hue", hue(agent));
    element.style.setProperty("--share", part.cost.usd / run.cost.usd || 0);
    return element;
  });
  const earlier = Object.entries(forkedFrom);
  const total = row(earlier.length ? "This fork" : "Total", [tokens(run.cost)], run.cost, unpriced);
  $("#costs tbody").replaceChildren(...rows);
  $("#costs tfoot").replaceChildren(...(parts.length ? [total] : []), ...withEarlier(run, unpriced, earlier));

  const limits = [dollars(budget), budget.tokens != null && `${count(budget.tokens)} tokens`];
  const notes = [
    !parts.length && "No agent has worked on this run.",
    run.cost.estimated && "~ is an estimate from a price list.",
    unpriced && `For ${plural(unpriced, "task")}, some or all of the cost is unknown.`,
    limits.some(Boolean) && `The budget is ${limits.filter(Boolean).join(" or ")}.`,
  ];
  setText($("#costs .note"), notes.filter(Boolean).join(" "));
}

/** Rows for the runs that a fork goes on from, and the total with them. A pruned one has no summary. */
function withEarlier(run, unpriced, earlier) {
  if (!earlier.length) return [];
  const rows = earlier.map(([runId, summary]) =>
    row(h("a", { href: addressOf(runId) }, runId), ["forked from"], summary?.cost, summary?.isCostPartial),
  );
  const costs = [run.cost, ...earlier.map(([, summary]) => summary?.cost)].filter(
    (cost) => cost?.usd != null,
  );
  const usd = costs.length ? costs.reduce((sum, cost) => sum + cost.usd, 0) : null;
  const isPartial = unpriced || earlier.some(([, summary]) => summary?.isCostPartial ?? true);
  const estimated = costs.some((cost) => cost.estimated);
  return [...rows, row("Total", [], { usd, estimated }, isPartial)];
}

function row(name, details, cost, isPartial) {
  const figure = dollars(cost);
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, name, h("small", {}, details.filter(Boolean).join(" · "))),
    figure
      ? h("td", {}, figure, isPartial && h("small", {}, "or more"))
      : h("td", { class: "unknown" }, isPartial || !cost ? "unknown" : "nothing"),
  );
}
