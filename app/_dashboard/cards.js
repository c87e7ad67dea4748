// One thing that needs a person. A card is built once, so updates never touch what is being typed.

import { addressOf } from "./address.js";
import { changesOf } from "./changes.js";
import { connection } from "./connection.js";
import { confirmed } from "./dialogs.js";
import { command, draftBox, h, icon } from "./dom.js";
import { folder, plural, processName, runName, visible } from "./format.js";
import { markdown } from "./markdown.js";

const SHORT_CHARS = 600;
const SHORT_LINES = 8;

/** Whether a need is a question with more to read than fits a small card. */
export function isLong({ question }) {
  if (!question) return false;
  const { changes, prompt } = question;
  return Boolean(changes) || prompt.length > SHORT_CHARS || prompt.split("\n").length > SHORT_LINES;
}

/** `onAnswer` gets a sentence on what was done, and `onMove` hears when the card's height changes. */
export function cardFor(need, isFolded, { onAnswer, onMove }) {
  const { run, question } = need;
  const [title, body] = question ? split(question.prompt.trim()) : [need.headline];
  const problem = h("p", { class: "problem", role: "alert" });
  const controls = h("fieldset");

  /** `prepare` gives the request's type and fields, or nothing if the person thinks again. */
  const button = (label, style, done, prepare) => {
    const onclick = async (event) => {
      if (event.detail > 1 || event.currentTarget.closest("[data-settling]")) return;
      const request = await prepare();
      if (!request) return;
      controls.disabled = true;
      problem.textContent = "";
      try {
        await connection.call(...request);
        controls.querySelector("textarea")?.forget();
        onAnswer(`${done} ${question ? `“${title}” for ` : ""}${runName(run)} (${run.runId}).`);
      } catch (error) {
        problem.textContent = error.message;
        controls.disabled = false;
      }
    };
    return h("button", { class: style, onclick }, label);
  };

  let parts;
  if (isFolded) parts = foldedParts(need);
  else if (question) parts = questionParts(question, body, { controls, button, onMove });
  else parts = heldRunParts(need, { controls, button });
  return h(
    "div",
    { class: "card", role: "group", "aria-label": title },
    icon(question ? "asking" : "paused"),
    h("header", {}, h("h3", {}, title), originOf(run)),
    ...parts,
    problem,
  );
}

function originOf(run) {
  const facts = [run.goal && processName(run), folder(run.workspace), run.runId].filter(Boolean);
  return h(
    "p",
    { class: "facts" },
    h("span", {}, h("a", { href: addressOf(run.runId) }, runName(run))),
    ...facts.map((fact) => h("span", {}, fact)),
    h("span", {}, h("time")),
  );
}

function foldedParts({ run, question }) {
  const what = question.changes ? plural(question.changes.files?.length ?? 0, "changed file") : "all of it";
  return [h("a", { href: addressOf(run.runId) }, `Open the run to read ${what} and answer`)];
}

function questionParts(question, body, { controls, button, onMove }) {
  let isSeen = !question.changes;
  if (question.kind === "question") controls.append(...replyControls(question, button));
  else controls.append(...decisionControls(question, button, () => isSeen));
  controls.disabled = Boolean(question.changes); // Nobody answers what is still loading.
  const onLoaded = (isThere) => {
    controls.disabled = false;
    isSeen = isThere;
    onMove();
  };
  const shape = question.schema && `The answer must fit this JSON Schema: ${JSON.stringify(question.schema)}`;
  return [
    question.askedBy && h("p", { class: "about" }, `${question.askedBy} asks, for “${question.task}”`),
    body && markdown(body, onMove),
    shape && h("p", { class: "about" }, shape),
    question.changes && changesOf({ effectId: question.effectId }, onLoaded, question.changes.files),
    controls,
  ];
}

/** For a run that is paused, or has lost its environment. Only a terminal can bring that. */
function heldRunParts(need, { controls, button }) {
  const { run, reason, hasRestarted } = need;
  controls.append(button("Resume", "primary", "You resumed", () => ["resume", { runId: run.runId }]));
  const why = reason && h("p", { class: "reason" }, `Paused: ${reason}`);
  return [why, hasRestarted ? restarted(need) : controls];
}

/** A prompt's title and body. The first line is the title, unless it begins a block of Markdown. */
function split(prompt) {
  const [, first, rest] = prompt.match(/^([^\n]*?)\r?(?:\n+|$)(.*)$/s);
  return /^(```|~~~|\||[-*] |\d+\. )/.test(first)
    ? ["A question", prompt]
    : [visible(first.replace(/^#+ /, "")), rest];
}

function restarted(need) {
  const why = "Creche never stores your keys and settings, so it needs them from a terminal again. Run ";
  return h("p", {}, why, command(need.command));
}

function replyControls({ effectId }, button) {
  const text = draftBox(effectId, "Your answer");
  return [
    text,
    button("Answer", "primary", "You answered", () => ["answer", { effectId, value: text.value.trim() }]),
  ];
}

function decisionControls({ effectId, options = [], required }, button, isSeen) {
  const box = draftBox(effectId, "Feedback (optional)");
  const post = (approved, option) => [
    "post",
    { effectId, value: { approved, option, feedback: box.value.trim() || null } },
  ];
  const reject = async () => {
    const isFinal = required === "feedback" ? !box.value.trim() : required !== false;
    const otherwise =
      required === "feedback"
        ? "With feedback, it would try again."
        : "Unless its process expects a no, it stops here.";
    const isSure =
      !isFinal || (await confirmed("Rejecting ends this run", otherwise, "Go back", "Reject and end it"));
    return isSure ? post(false, null) : null;
  };
  const approve = (option) => async () => {
    const why = "Its diff could not be loaded. `creche diff` may show it.";
    const isSure =
      isSeen() || (await confirmed("You have not seen this change", why, "Go back", "Approve it unseen"));
    return isSure ? post(true, option) : null;
  };
  // An option may itself be called "Reject", and choosing one always approves.
  const approvals = options.length
    ? options.map((option) =>
        button(`Choose “${visible(option)}”`, "", `You chose “${option}” at`, approve(option)),
      )
    : [button("Approve", "primary", "You approved", approve(null))];
  return [
    box,
    ...approvals,
    button(options.length ? "None of these" : "Reject", "danger", "You rejected", reject),
  ];
}

connection.onLive(() =>
  document.querySelectorAll(".card > .problem").forEach((stale) => stale.replaceChildren()),
);
