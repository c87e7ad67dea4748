// An extension that holds a dispatched pi to its task's folder. pi has no permissions of its own.

import { homedir } from "node:os";
import { resolve } from "node:path";
import { folder, mayEdit, refusal } from "../confinement.js";

const ODD_SPACE = /[^\S ]/; // pi turns some into plain ones, which makes it another path.

export default function guard(pi) {
  pi.on("tool_call", ({ toolName, input }) => {
    if (toolName !== "write" && toolName !== "edit") return;
    // Once it is absolute, pi finds no prefix in it to expand.
    input.path = resolve(folder, input.path.replace(/^@/, "").replace(/^~(?=\/|$)/, homedir));
    if (ODD_SPACE.test(input.path) || !mayEdit(input.path)) return { block: true, reason: refusal };
  });
}
