// One thing that needs a person. A card is built once, so updates never touch what is being typed.

import { addressOf } from "./address.js";
import { changesOf } from "./changes.js";
import { connection } from "./connection.js";
import { confirmed } from "./dialogs.js";
import { command, draftBox, h, icon } from "./dom.js";
import { folder, plural, processName, runName, visible } from "./format.js";
import { markdown } from "./markdown.js";

export const isLong = ({ question }) =>
  Boolean(
    question && (question.changes || question.prompt.length > 600 || question.prompt.split("\n").length > 8),
  );

export function cardFor(need, isFolded, { onAnswer, onMove }) {
  const { run, question } = need;
  const [title, body] = question ? split(question.prompt.trim()) : [titleOf(need)];
  const [problem, controls] = [h("p", { class: "problem", role: "alert" }), h("fieldset")];

  /** `prepare` gives the request's type and fields, or nothing if the person thinks again. */
  const button = (label, style, done, prepare) => {
    const onclick = async (event) => {
      if (event.detail > 1 || event.currentTarget.closest("[data-settling]")) return;
      const request = await prepare();
      if (!request) return;
      [controls.disabled, problem.textContent] = [true, ""];
      try {
        await connection.call(...request);
        controls.querySelector("textarea")?.forget();
        onAnswer(`${done} ${question ? `“${title}” for ` : ""}${runName(run)} (${run.runId}).`);
      } catch (error) {
        [problem.textContent, controls.disabled] = [error.message, false];
      }
    };
    return h("button", { class: style, onclick }, label);
  };

  let parts;
  if (isFolded) {
    const what = question.changes ? plural(question.changes.files?.length ?? 0, "changed file") : "all of it";
    parts = [h("a", { href: addressOf(run.runId) }, `Open the run to read ${what} and answer`)];
  } else if (question) {
    let isSeen = !question.changes;
    controls.append(...(question.kind === "question" ? replying : deciding)(question, button, () => isSeen));
    controls.disabled = Boolean(question.changes); // Nobody answers what is still loading.
    const onLoaded = (isThere) => {
      [controls.disabled, isSeen] = [false, isThere];
      onMove();
    };
    const shape = question.schema && `The answer must be JSON that fits: ${JSON.stringify(question.schema)}`;
    parts = [
      question.askedBy && h("p", { class: "about" }, `${question.askedBy} asks, for “${question.task}”`),
      body && markdown(body, onMove),
      shape && h("p", { class: "about" }, shape),
      question.changes && changesOf({ effectId: question.effectId }, onLoaded, question.changes.files),
      controls,
    ];
  } else {
    controls.append(button("Resume", "primary", "You resumed", () => ["resume", { runId: run.runId }]));
    parts = [reasonOf(need), need.hasRestarted ? restarted(run) : controls];
  }
  const facts = [run.goal && processName(run), folder(run.workspace), run.runId].filter(Boolean);
  const origin = h(
    "p",
    { class: "facts" },
    h("span", {}, h("a", { href: addressOf(run.runId) }, runName(run))),
    ...facts.map((fact) => h("span", {}, fact)),
    h("span", {}, h("time")),
  );
  const head = h("header", {}, h("h3", {}, title), origin);
  return h(
    "div",
    { class: "card", role: "group", "aria-label": title },
    icon(question ? "asking" : "paused"),
    head,
    ...parts,
    problem,
  );
}

/** The first line is the title, unless it is the beginning of a block of Markdown. */
function split(prompt) {
  const [, first, rest] = prompt.match(/^([^\n]*?)\r?(?:\n+|$)(.*)$/s);
  return /^(```|~~~|\||[-*] |\d+\. )/.test(first)
    ? ["A question", prompt]
    : [visible(first.replace(/^#+ /, "")), rest];
}

function titleOf({ run, hasRestarted }) {
  if (!hasRestarted) return "This run is paused";
  return run.ending === "cancelled"
    ? "Creche restarted while this run was being cancelled"
    : "Creche restarted";
}

const reasonOf = ({ reason }) => reason && h("p", { class: "reason" }, `Paused: ${reason}`);

function restarted({ runId, ending }) {
  const [aim, verb] =
    ending === "cancelled" ? ["run its cleanups and end it", "cancel"] : ["go on", "resume"];
  const why = `It never stores your keys and settings, so it needs them from a terminal again. To ${aim}, run `;
  return h("p", {}, why, command(`creche ${verb} ${runId}`));
}

function replying({ effectId }, button) {
  const text = draftBox(effectId, "Your answer");
  return [
    text,
    button("Answer", "primary", "You answered", () => ["answer", { effectId, value: text.value.trim() }]),
  ];
}

function deciding({ effectId, options = [], required }, button, isSeen) {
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
    return isSure && post(false, null);
  };
  const approve = (option) => async () => {
    const why = "Its diff could not be loaded. `creche diff` may show it.";
    return (
      (isSeen() || (await confirmed("You have not seen this change", why, "Go back", "Approve it unseen"))) &&
      post(true, option)
    );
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
