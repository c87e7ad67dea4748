// The browser's notifications, for when a run comes to need a person, or ends.

import { addressOf } from "./address.js";
import { isOver, needsOf, standing } from "./board.js";
import { $ } from "./dom.js";
import { folder, runName } from "./format.js";

const button = $("#notify");
const permission = () => globalThis.Notification?.permission ?? "denied";
const isOn = () => permission() === "granted" && !localStorage.getItem("muted");

/** Tells of a run's new need or its end, unless it is `watched`: the one that the person is looking at. */
export function notify({ before, after }, watched) {
  const { run } = after;
  if (!isOn() || run.runId === watched) return;
  const known = new Set((before ? needsOf(before) : []).map((need) => need.key));
  const need = needsOf(after).find(({ key }) => !known.has(key));
  if (need) show(run, "needs you", need.question?.title ?? need.reason);
  else if (isOver(run.status) && !isOver(before?.run.status)) show(run, standing(run).word);
}

function show(run, what, detail) {
  const body = detail ? `${folder(run.workspace)}: ${detail}` : folder(run.workspace);
  // The tag makes a run's latest notice replace its last, in whichever tab.
  const options = { body, tag: run.runId, renotify: true, icon: "icon.svg" };
  new Notification(`${runName(run)} ${what}`, options).onclick = () => {
    location.hash = addressOf(run.runId);
    focus();
  };
}

function drawButton() {
  const off = permission() === "denied" ? "Notifications blocked" : "Notify me";
  $("span", button).textContent = isOn() ? "Notifications on" : off;
  button.ariaPressed = isOn();
  button.disabled = permission() === "denied";
}

button.onclick = async () => {
  localStorage.setItem("muted", isOn() ? "yes" : "");
  await Notification.requestPermission();
  drawButton();
};
drawButton();
