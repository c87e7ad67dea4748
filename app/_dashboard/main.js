// Wires the page together.

import { addressOf, addressWith, chosenRun, token } from "./address.js";
import { board, needsOf } from "./board.js";
import { $, oncePerFrame } from "./dom.js";
import { drawInbox } from "./inbox.js";
import { connection } from "./connection.js";
import { notify } from "./notices.js";
import { showRun } from "./run.js";
import { drawRuns, rankedRuns } from "./runs.js";
import "./theme.js";

const STATES = { live: "Live", offline: "Reconnecting", locked: "Locked", moved: "Moved" };
const narrow = matchMedia("(max-width: 820px)"); // As in page.css: the list or a run, not both.

const draw = oncePerFrame(() => {
  if (!board.isLoaded) return;
  if (!chosenRun() && !narrow.matches && rankedRuns().length) {
    history.replaceState(null, "", addressOf(rankedRuns()[0].key));
  }
  $("#back").href = addressWith({ run: "", view: "" });
  const runId = chosenRun();
  document.body.dataset.view = runId ? "run" : "list";
  $("#empty").hidden = Boolean(runId || board.entries.size);
  drawInbox(runId, Boolean(runId) && narrow.matches);
  drawRuns(runId);
  showRun(runId);
});

connection.addEventListener("change", () => {
  document.body.dataset.connection = connection.state;
  $("#connection").textContent = STATES[connection.state];
  $("#offline").hidden = connection.state !== "offline";
  $("#locked").hidden = connection.state !== "locked";
  $("#moved").hidden = connection.state !== "moved";
  $("main").hidden = ["locked", "moved"].includes(connection.state);
});
connection.onLive(() => board.follow());

// A hidden tab gets no frames, so its title and its notifications do not wait for one.
board.addEventListener("change", () => {
  const needs = [...board.entries.values()].flatMap(needsOf).length;
  document.title = needs ? `(${needs}) Creche` : "Creche";
  draw();
});
board.addEventListener("news", ({ detail }) => {
  const watched = document.hasFocus() ? chosenRun() : null;
  for (const change of detail) notify(change, watched);
});

addEventListener("hashchange", ({ oldURL }) => {
  token();
  if (!chosenRun() || !oldURL.includes(`run=${chosenRun()}`)) scrollTo(0, 0);
  draw();
});
narrow.onchange = draw;
setInterval(draw, 30_000); // For "5m ago".
connection.keepOpen(token);
