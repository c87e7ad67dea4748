// What needs a person. A card is built once, so live updates never touch what is being typed.

import { addressOf } from "./address.js";
import { board, needsOf } from "./board.js";
import { changesOf } from "./changes.js";
import { $, arrange, h, icon, setText, withCode } from "./dom.js";
import { count, folder } from "./format.js";
import { connection } from "./connection.js";

const FIRST_CARDS = 3;
const MORE_CARDS = 20;

const arrivals = new Map(); // Every need by its key, in the order in which they came.
let cards = new Map();
let extra = 0;

/** With `ownOnly`, other runs' needs wait behind a button, so that they do not bury the run. */
export function drawInbox(selected, ownOnly) {
  const needs = new Map([...board.entries.values()].flatMap(needsOf).map((n) => [n.key, n]));
  for (const key of arrivals.keys()) if (!needs.has(key)) arrivals.delete(key);
  for (const [key, need] of needs) arrivals.set(key, need);
  if (!needs.size) extra = 0;

  const room = (ownOnly ? 0 : FIRST_CARDS) + extra;
  let own = 0;
  const shown = [...arrivals.values()].filter(
    ({ key, run }, i) =>
      (run.runId === selected && own++ < FIRST_CARDS) || i < room || isInUse(cards.get(key)),
  );
  cards = new Map(shown.map((need) => [need.key, cards.get(need.key) ?? cardFor(need)]));
  arrange($("#cards"), [...cards.values()]);
  $("#inbox").hidden = !needs.size;
  $("#more").hidden = shown.length === needs.size;
  setText($("#inbox-count"), count(needs.size));
  setText($("#more"), `Show more (${count(needs.size - shown.length)} hidden)`);
  $("#more").onclick = () => {
    extra += MORE_CARDS;
    drawInbox(selected, ownOnly);
  };
}

const isInUse = (card) => card && (card.matches(":focus-within") || $("textarea", card)?.value);

function cardFor({ run, question, reason }) {
  const problem = h("p", { class: "problem", role: "alert" });
  const controls = h("fieldset");
  const button = (label, style, type, fields) => {
    const onclick = async (event) => {
      // The second half of a double click may land on the next card, which nobody has read.
      if (event.detail > 1) return;
      controls.disabled = true;
      problem.textContent = "";
      try {
        await connection.call(type, fields());
      } catch (error) {
        problem.textContent = error.message;
      }
      controls.disabled = false;
    };
    return h("button", { class: style, onclick }, label);
  };

  let [title, body] = ["This run waits for its environment", reason];
  if (question) {
    [, title, body] = question.prompt.trim().match(/^([^\n]*)\n*(.*)$/s);
    controls.append(...(question.kind === "question" ? replying : answering)(question, button));
  } else if (run.status === "paused") {
    title = "This run is paused";
    controls.append(button("Resume", "primary", "resume", () => ({ runId: run.runId })));
  }
  controls.disabled = Boolean(question?.changes); // Nobody answers what is still loading.
  const changes = question?.changes && changesOf(question, () => (controls.disabled = false));
  const origin = `${run.process} · ${folder(run.workspace)}`;
  const asker = question?.askedBy && `${question.askedBy} asks, for “${question.task}”`;
  const shape = question?.schema && `The answer must be JSON that fits: ${JSON.stringify(question.schema)}`;
  const words = question ? [body] : withCode(body);
  const isPatch = /^diff --git /m.test(body);
  return h(
    "div",
    { class: "card", role: "group", "aria-label": title },
    icon(question ? "asking" : "paused"),
    h("header", {}, h("h3", {}, title), h("a", { href: addressOf(run.runId) }, origin)),
    body && h("pre", { class: isPatch ? "" : "prose", tabindex: 0 }, ...words),
    (asker || shape) && h("p", { class: "about" }, asker || shape),
    changes,
    controls.children.length && controls,
    problem,
  );
}

function replying({ effectId }, button) {
  const text = h("textarea", { rows: 1, placeholder: "Your answer", "aria-label": "Your answer" });
  return [text, button("Answer", "primary", "answer", () => ({ effectId, value: text.value.trim() }))];
}

function answering({ effectId, options = [] }, button) {
  const hint = "Feedback (optional)";
  const feedback = h("textarea", { rows: 1, placeholder: hint, "aria-label": hint });
  const answer = (approved, option) => () => ({
    effectId,
    value: { approved, option, feedback: feedback.value.trim() || null },
  });
  const approvals = options.length
    ? options.map((option, i) => button(option, i ? "" : "primary", "post", answer(true, option)))
    : [button("Approve", "primary", "post", answer(true, null))];
  return [feedback, ...approvals, button("Reject", "danger", "post", answer(false, null))];
}
