// An extension that holds a dispatched pi to its task's folder, and gives it Creche's tools.
// pi has no permissions of its own, and its own MCP client would start the person's servers too.

import { connect } from "node:net";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { folder, mayEdit, refusal } from "../confinement.js";

const ODD_SPACE = /[^\S ]/; // pi turns some into plain ones, which makes it another path.

const EDITING = ["read", "grep", "find", "ls", "edit", "write"];
const { socket } = JSON.parse(process.env.CRECHE_TOOLBOX);

async function ask(method, params, signal) {
  const server = connect({ path: socket, signal });
  server.write(`${JSON.stringify({ id: 1, method, params })}\n`);
  for await (const line of createInterface(server)) {
    server.destroy();
    return JSON.parse(line).result;
  }
  throw new Error("Creche gave no answer");
}

function served({ name, description, inputSchema }) {
  return {
    name,
    label: name,
    description,
    promptSnippet: description.split(". ")[0],
    parameters: inputSchema,
    executionMode: "sequential",
    async execute(_, input, signal) {
      const { content, isError } = await ask("tools/call", { name, arguments: input }, signal);
      if (isError) throw new Error(content[0].text);
      return { content, details: {} };
    },
  };
}

export default async function guard(pi) {
  const { tools } = await ask("tools/list");
  for (const tool of tools) pi.registerTool(served(tool));
  // pi starts with no tool of its own, so it has none unless this extension has loaded.
  pi.on("session_start", () => pi.setActiveTools([...EDITING, ...tools.map(({ name }) => name)]));

  // Our `bash` takes the place of pi's own. If it ever did not, that one must not run.
  const isOurs = ({ description }) => tools.some((tool) => tool.description === description);
  const hasOurShell = () => pi.getAllTools().filter(({ name }) => name === "bash").every(isOurs);

  pi.on("tool_call", ({ toolName, input }) => {
    if (toolName === "bash" && !hasOurShell()) return { block: true, reason: refusal };
    if (toolName !== "write" && toolName !== "edit") return;
    // Once it is absolute, pi finds no prefix in it to expand.
    input.path = resolve(folder, input.path.replace(/^@/, "").replace(/^~(?=\/|$)/, homedir));
    if (ODD_SPACE.test(input.path) || !mayEdit(input.path)) return { block: true, reason: refusal };
  });
}
