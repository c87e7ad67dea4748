// What each agent has cost in a run and its children. What nobody reported is unknown, never 0.

import { $, h, setText } from "./dom.js";
import { count, dollars, hue, plural, tokens } from "./format.js";

export function drawCosts({ run, spending, budget }) {
  const parts = Object.entries(spending).sort(([, a], [, b]) => b.cost.usd - a.cost.usd);
  const unpriced = parts.reduce((sum, [, part]) => sum + part.unpriced, 0);
  const rows = parts.map(([agent, part]) => {
    const element = row(agent, [plural(part.tasks, "task"), tokens(part.cost)], part);
    element.style.setProperty("--hue", hue(agent));
    element.style.setProperty("--share", part.cost.usd / run.cost.usd || 0);
    return element;
  });
  const total = row("Total", [tokens(run.cost)], { cost: run.cost, unpriced });
  $("#costs tbody").replaceChildren(...rows);
  $("#costs tfoot").replaceChildren(...(parts.length ? [total] : []));

  const limits = [dollars(budget), budget.tokens != null && `${count(budget.tokens)} tokens`];
  const notes = [
    !parts.length && "No agent has worked on this run.",
    run.cost.estimated && "~ is an estimate from a price list.",
    unpriced && `No price is known for ${plural(unpriced, "task")}.`,
    limits.some(Boolean) && `The budget is ${limits.filter(Boolean).join(" or ")}.`,
  ];
  setText($("#costs .note"), notes.filter(Boolean).join(" "));
}

function row(name, details, { cost, unpriced }) {
  const figure = dollars(cost);
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, name, h("small", {}, details.filter(Boolean).join(" · "))),
    figure
      ? h("td", {}, figure, unpriced && h("small", {}, "or more"))
      : h("td", { class: "unknown" }, "unknown"),
  );
}
