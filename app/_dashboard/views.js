// The tabs of a run: its timeline, its report, and its whole change.

import { addressWith, field } from "./address.js";
import { isOver } from "./board.js";
import { changesOf } from "./changes.js";
import { connection } from "./connection.js";
import { $, h, icon, whenChanged } from "./dom.js";
import { markdown } from "./markdown.js";

const LOADERS = { report: loadReport, changes: loadChanges };

export function drawViews(tree) {
  const view = field("view") in LOADERS ? field("view") : "";
  for (const tab of $("#tabs").children) {
    tab.href = addressWith({ view: tab.dataset.view });
    tab.ariaCurrent = tab.dataset.view === view ? "page" : null;
  }
  const panel = $("#reading");
  $("#working").hidden = Boolean(view);
  panel.hidden = !view;
  // What is being read does not change under the reader, except when the run ends.
  const load = () => {
    const again = h("button", { class: "quiet", onclick: load }, "Refresh");
    const body = h("div");
    panel.replaceChildren(isOver(tree.run.status) ? "" : again, body);
    LOADERS[view]?.(tree, body);
  };
  whenChanged(panel, [tree.run.runId, view, isOver(tree.run.status)], load);
}

async function loadReport({ run: { runId } }, body) {
  try {
    const report = await connection.call("reportOn", { runId });
    body.replaceChildren(markdown(report.markdown));
  } catch (error) {
    body.replaceChildren(h("p", { class: "problem" }, error.message));
  }
}

function loadChanges({ run: { runId }, nodes }, body) {
  const commits = nodes.filter((node) => node.landed).map(commitOf);
  if (commits.length) {
    body.append(h("h2", {}, "Commits that have landed"), ...commits, h("h2", {}, "In your checkout"));
  }
  body.append(changesOf({ runId }));
}

/** A landed commit, whose diff is loaded when it is first opened. */
function commitOf({ effectId, result: commitId, landed: title }) {
  const head = h("summary", {}, icon("chevron"), h("code", {}, commitId.slice(0, 12)), title);
  const details = h("details", { class: "commit" }, head);
  details.addEventListener("toggle", () => details.append(changesOf({ effectId })), { once: true });
  return details;
}
