// Asking before what cannot be undone, and saying what went wrong.

import { connection, isPassing } from "./connection.js";
import { $, setTexts } from "./dom.js";

const SECOND_TAP_MS = 700;

const dialog = $("#confirm");
const toast = $("#toast");
const dismiss = () => (toast.hidden = true);
$("button", toast).onclick = dismiss;
connection.onLive(dismiss);
addEventListener("hashchange", dismiss);

/** Resolves with whether the person has chosen `yes`. */
export function confirmed(question, consequence, no = "Keep it", yes = "Yes, cancel it") {
  setTexts($("div", dialog), "button", [no, yes]);
  $("h2", dialog).textContent = question;
  $("p", dialog).textContent = consequence;
  dialog.returnValue = "";
  dialog.showModal();
  // The second of two quick taps may land on it.
  const agree = $("[value=yes]", dialog);
  agree.ariaDisabled = true;
  agree.onclick = (event) => {
    if (agree.ariaDisabled === "true") event.preventDefault();
  };
  setTimeout(() => (agree.ariaDisabled = false), SECOND_TAP_MS);
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

export function complain(error) {
  toast.hidden = false;
  $("span", toast).textContent = error.message;
}

export function complainUnlessPassing(error) {
  if (!isPassing(error)) complain(error);
}
