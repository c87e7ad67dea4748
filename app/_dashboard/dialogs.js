// Asking before what cannot be undone, and saying what went wrong.

import { $ } from "./dom.js";

const [dialog, toast] = [$("#confirm"), $("#toast")];
$("button", toast).onclick = () => (toast.hidden = true);

export function confirmed(question, consequence) {
  $("h2", dialog).textContent = question;
  $("p", dialog).textContent = consequence;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

export function complain(error) {
  toast.hidden = false;
  $("span", toast).textContent = error.message;
}
