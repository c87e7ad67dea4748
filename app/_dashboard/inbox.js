// What needs a person: which cards are shown and in what order, and what was last answered.

import { board, needsOf } from "./board.js";
import { cardFor, isLong } from "./cards.js";
import { $, arrange, setText } from "./dom.js";
import { ago, count } from "./format.js";

const FIRST_CARDS = 3;
const MORE_CARDS = 20;
const SETTLE_MS = 1000; // A tap that soon after the cards have moved was aimed at something else.

let order = new Map(); // A number for each need: by its run's age at first, and then as they come.
let cards = new Map();
let numbered = 0;
let extra = 0; // The cards that "Show more" has added.
let settling = null;

/** Draws the cards. With `ownOnly`, those of other runs wait behind a button, and bury nothing. */
export function drawInbox(selected, ownOnly) {
  const needs = [...board.entries.values()]
    .flatMap(needsOf)
    .sort((a, b) => a.run.startedAt - b.run.startedAt);
  order = new Map(needs.map(({ key }) => [key, order.get(key) ?? numbered++]));
  const isOwn = ({ run }) => run.runId === selected;
  needs.sort((a, b) => isOwn(b) - isOwn(a) || order.get(a.key) - order.get(b.key));
  if (!needs.length) extra = 0;

  // Another run's plan or change is read and answered with that run open.
  const isFolded = (need) => !isOwn(need) && isLong(need);
  const keyOf = (need) => `${need.key} ${isFolded(need)}`;
  const shown = needs.filter((need, i) => {
    const room = ownOnly && !isOwn(need) ? extra : FIRST_CARDS + extra;
    return i < room || isInUse(cards.get(keyOf(need)));
  });
  const build = (need) => cardFor(need, isFolded(need), { onAnswer, onMove: settle });
  if (shown.map(keyOf).join() !== [...cards.keys()].join()) settle();
  cards = new Map(shown.map((need) => [keyOf(need), cards.get(keyOf(need)) ?? build(need)]));
  arrange($("#cards"), [...cards.values()]);
  for (const need of shown) setText($("time", cards.get(keyOf(need))), ago(need.run.startedAt));
  $("#inbox").hidden = !needs.length;
  $("#more").hidden = shown.length === needs.length;
  setText($("#inbox-count"), count(needs.length));
  setText($("#more"), `Show more (${count(needs.length - shown.length)} hidden)`);
  $("#more").onclick = () => {
    extra += MORE_CARDS;
    drawInbox(selected, ownOnly);
  };
}

const isInUse = (card) => card && (card.matches(":focus-within") || $("textarea", card)?.value);

/** Has the cards ignore taps for a moment. `disabled` would take the focus from what is being typed. */
function settle() {
  const mark = (isSettling) => {
    $("#cards").toggleAttribute("data-settling", isSettling);
    for (const button of document.querySelectorAll("#cards fieldset button")) {
      button.ariaDisabled = isSettling;
    }
  };
  clearTimeout(settling);
  queueMicrotask(() => mark(true));
  settling = setTimeout(() => mark(false), SETTLE_MS);
}

/** Says what was done. The focus goes there, and never to the next card's buttons. */
function onAnswer(words) {
  settle();
  setText($("#answered span"), words);
  $("#answered").hidden = false;
  $("#answered").focus();
}

const dismiss = () => ($("#answered").hidden = true);
$("#answered button").onclick = () => {
  dismiss();
  settle();
};
addEventListener("hashchange", dismiss);
