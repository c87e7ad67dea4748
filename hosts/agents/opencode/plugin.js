// Runs inside a dispatched OpenCode. It holds the tools to the task's access, and adds to the stream
// what that leaves out: the model, the start of a tool, retries, subagents and early costs.

import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import { access, folder, mayEdit, refusal } from "../confinement.js";

const READING = ["read", "glob", "grep", "list", "todowrite", "invalid"];
const HIDDEN = ["bash", "task", "skill", "webfetch", "websearch", "lsp"];
const PATCHED = /^(\*\*\* (?:(?:Add|Update|Delete) File|Move to):)([^\n]*)/gm;
const toolbox = JSON.parse(process.env.CRECHE_TOOLBOX ?? "null"); // Creche's tools, at `edit`.

function print(type, fields) {
  process.stdout.write(`${JSON.stringify({ type, ...fields })}\n`);
}

function confine(config) {
  delete config.default_agent; // The adapter names one that does not exist, in case we do not load.
  Object.assign(config, { mcp: {}, formatter: false, lsp: false, snapshot: false });
  if (toolbox) {
    config.mcp[toolbox.name] = { type: "local", command: toolbox.argv, timeout: toolbox.timeout };
  }
  const rules = (config.permission ??= {});
  for (const tool of access === "read" ? [...HIDDEN, "edit"] : HIDDEN) {
    delete rules[tool]; // The last rule counts.
    rules[tool] = "deny";
  }
}

// Its own permissions follow no link, and overlook where a patch moves a file.
function guard(tool, args, directory) {
  if (toolbox && tool.startsWith(`${toolbox.name}_`)) return;
  const checked = (path) => {
    const absolute = resolve(directory, path);
    if (!mayEdit(absolute)) throw new Error(refusal);
    return absolute;
  };
  if (tool === "write" || tool === "edit") {
    args.filePath = checked(args.filePath);
  } else if (tool === "apply_patch" && access === "edit") {
    for (const [, , path] of args.patchText.matchAll(PATCHED)) checked(path.trim());
  } else if (!READING.includes(tool)) {
    throw new Error(refusal);
  }
}

// It announces a retry with only a message, which does not tell a limit from an outage.
function watchRefusals(latest) {
  const original = globalThis.fetch;
  globalThis.fetch = Object.assign(async (resource, options) => {
    if (options?.method !== "POST") return original(resource, options);
    latest.data = {};
    const response = await original(resource, options);
    if (!response.ok) {
      const responseBody = await response.clone().text().catch(() => "");
      latest.data = { statusCode: response.status, responseBody };
    }
    return response;
  }, original);
}

// It tells what a call has cost only after the call's tools, so never if it is stopped in one.
// The figures pass earlier through a stream of its AI library.
function watchUsage() {
  const { prototype } = TransformStreamDefaultController;
  const { enqueue } = prototype;
  const seen = new WeakSet();
  prototype.enqueue = function (chunk) {
    const usage = chunk?.type === "finish" && chunk.usage;
    if (usage?.inputTokens?.total && !seen.has(usage)) {
      seen.add(usage);
      const { total, cacheRead: read = 0 } = usage.inputTokens;
      const tokens = { input: total - read, output: usage.outputTokens?.total, cache: { read } };
      print("usage", { part: { tokens } });
    }
    return enqueue.call(this, chunk);
  };
}

const latest = { data: {} };
watchRefusals(latest);
watchUsage();

export default async function creche({ directory }) {
  let main;
  return {
    async config(config) {
      if (access === "full") delete config.mcp?.creche;
      else confine(config);
    },
    async "chat.message"({ sessionID }) {
      // It continues a conversation in the folder where that began, whichever it was started in.
      if (realpathSync(directory) === realpathSync(folder)) return;
      const message = `it has the conversation ${sessionID} only in ${directory}`;
      print("error", { error: { data: { message } } });
      throw new Error(message);
    },
    async "chat.params"({ sessionID, model, message }) {
      if (main) return;
      main = sessionID;
      const [effort, efforts] = [message.model.variant, Object.keys(model.variants ?? {})];
      print("begin", { sessionID, model: model.id, efforts });
      // It would ignore the effort, in silence.
      if (process.env.CRECHE_EFFORT && !efforts.includes(effort)) throw new Error("No such effort");
    },
    async "tool.execute.before"({ tool, sessionID, callID }, { args }) {
      const part = { tool, callID, state: { input: args } };
      print("tool_start", { part, isSubagent: sessionID !== main });
      if (access !== "full") guard(tool, args, directory);
    },
    async event({ event: { properties: { sessionID, part, status, error } } }) {
      if (error && !main) {
        print("error", { error }); // Of an unknown model it would say only "server error".
      } else if (status?.type === "retry") {
        const data = { ...latest.data, message: status.message };
        print("retry", { error: { data }, next: status.next, timestamp: Date.now() });
      } else if (status?.type === "idle" && sessionID === main) {
        print("idle");
      } else if (part && main && part.sessionID !== main) {
        if (part.type === "step-finish") print("step_finish", { part, isSubagent: true });
        if (part.type === "text" && part.time?.end) print("text", { part, isSubagent: true });
        if (["completed", "error"].includes(part.state?.status)) {
          print("tool_use", { part, isSubagent: true });
        }
      }
    },
  };
}
