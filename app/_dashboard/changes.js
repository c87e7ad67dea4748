// The changes that a question carries: every file, and the whole diff.

import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { connection } from "./connection.js";

const BLOCK_LINES = 200; // A block is laid out only when it is near the screen.
const TONES = { "+": "done", "-": "failed", "@": "running" };
const UNSEEN = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** `onSettled` is called once the diff is there, or the reason why it is not. */
export function changesOf({ effectId, changes: { files = [] } }, onSettled) {
  const diff = h("div", { class: "diff" }, "Loading the diff…");
  const load = async () => {
    try {
      diff.replaceChildren(...blocks(lines(await patchOf(effectId))));
    } catch (error) {
      const words = `The diff is not shown. ${error.message} `;
      const again = h("button", { onclick: load }, "Load the diff");
      diff.replaceChildren(h("p", { class: "problem", role: "alert" }, words), again);
    }
    onSettled();
  };
  load();
  const heading = h("h4", {}, `${plural(files.length, "file")} changed`);
  return h("section", { class: "changes" }, heading, h("ul", {}, ...files.map(fileLine)), diff);
}

function fileLine({ path, status, added = 0, removed = 0 }) {
  const facts = h("span", {}, ` ${status} +${count(added)} -${count(removed)}`);
  return h("li", {}, h("code", {}, visible(path).replaceAll("\n", "\\n")), facts);
}

async function patchOf(effectId) {
  const decoder = new TextDecoder(); // A character may straddle two items.
  let text = "";
  const onItem = ({ patch = "" }) => {
    text += decoder.decode(Uint8Array.from(atob(patch), (c) => c.charCodeAt(0)), { stream: true });
  };
  await connection.call("diff", { effectId }, { onItem });
  return text + decoder.decode();
}

/** A file's own lines have a prefix, so none can pose as a header. */
function lines(patch) {
  let part = "header";
  return (patch ? visible(patch).replace(/\n$/, "").split("\n") : []).flatMap((line) => {
    if (line.startsWith("diff --git ")) part = "header";
    else if (part === "binary") return [];
    else if (line === "GIT binary patch") [part, line] = ["binary", "Binary content is not shown."];
    else if (line.startsWith("@@")) part = "hunk";
    const tone = part === "hunk" && TONES[line[0]];
    if (tone) return h("span", { "data-tone": tone }, `${line}\n`);
    return part === "header" ? h("b", {}, `${line}\n`) : `${line}\n`;
  });
}

const blocks = (all) =>
  Array.from({ length: Math.ceil(all.length / BLOCK_LINES) }, (_, i) =>
    h("pre", {}, ...all.slice(i * BLOCK_LINES, (i + 1) * BLOCK_LINES)),
  );

const visible = (text) =>
  text.replace(UNSEEN, (c) => (c === "\r" ? "\\r" : `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`));
