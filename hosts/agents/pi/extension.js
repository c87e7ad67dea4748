// Written by `creche install`, which replaces any edit.
//
// Gives pi's events to Creche's hook, and carries out the answers. The supervisor decides them.

import { spawn } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const { hooks } = settings("hooks.json");
const { statusLine } = settings("status.json"); // From `creche install --statusline`.
const TOOL_PREFIX = "mcp__creche__";
const WHOLE_CHARS = 200_000; // A longer reply is left to pi, which says where it saved the rest.
const WAKES = 2; // The exit status of a hook that starts a turn, with its stderr as the prompt.

function settings(name) {
  const file = new URL(name, import.meta.url);
  return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {};
}

/** Runs a shell command to its end, or until it is out of time or `signal` aborts. */
function run({ command, timeout = 60 }, ctx, fields, signal) {
  const payload = { session_id: ctx.sessionManager.getSessionId(), cwd: ctx.cwd, ...fields };
  // In a group of its own, so that ending it ends what the shell started.
  const child = spawn("/bin/sh", ["-c", command], { detached: true });
  const ended = { stdout: "", stderr: "" };
  const end = () => {
    try {
      process.kill(-child.pid);
    } catch {} // It has ended by itself.
  };
  const timer = setTimeout(end, 1000 * timeout);
  signal?.addEventListener("abort", end);
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => (ended[name] += text));
  }
  child.stdin.on("error", () => {}).end(JSON.stringify(payload)); // A broken hook reads nothing.
  child.on("error", (error) => (ended.stderr += error.message));
  return new Promise((resolve) => {
    child.on("close", (status) => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve({ ...ended, status });
    });
  });
}

function show(ctx, message, level = "info") {
  if (ctx.hasUI) ctx.ui.notify(message, level);
  else console.error(message);
}

async function showStatus(ctx, signal) {
  while (!signal.aborted) {
    const { stdout } = await run(statusLine, ctx, {}, signal);
    if (!signal.aborted) ctx.ui.setStatus("creche", stdout.trim() || undefined);
    await sleep(1000 * statusLine.refreshInterval, null, { ref: false });
  }
}

export default function (pi) {
  const session = new AbortController(); // pi loads an extension anew for each session.
  let waiting; // Ends the hook that waits: at a stop, or to wake the session.
  let failure; // Why the last model call failed, if it did.
  let hasWarned = false;

  function tellModel(content, display, options) {
    pi.sendMessage({ customType: "creche", content, display }, options);
  }

  function startWaiting() {
    waiting?.abort();
    waiting = new AbortController();
    return waiting.signal;
  }

  /** Calls the hook, passes on what it says, and gives its reason for blocking, if any. */
  async function hook(moment, ctx, fields = {}, signal = undefined) {
    const { stdout, stderr } = await run(hooks[moment], ctx, fields, signal);
    let answer = {};
    try {
      answer = JSON.parse(stdout);
    } catch {
      if (moment === "stop" && !signal.aborted && !hasWarned) {
        hasWarned = true;
        const problem = "Creche's hook cannot run, so this session is not being held to any run.";
        show(ctx, `[creche] ${problem} Run \`creche doctor\`. ${stderr}`.trim(), "warning");
      }
    }
    if (answer.systemMessage) show(ctx, answer.systemMessage);
    const context = answer.hookSpecificOutput?.additionalContext;
    if (context) {
      tellModel(context, false, ctx.isIdle() ? { deliverAs: "nextTurn" } : { triggerTurn: false });
    }
    return answer.reason;
  }

  // After /reload the session is the same one. Creche knows /new as "clear".
  const named = (reason) => (reason === "new" ? "clear" : reason);

  pi.on("session_start", async ({ reason }, ctx) => {
    if (statusLine && ctx.hasUI) showStatus(ctx, session.signal);
    if (reason !== "reload") await hook("session-start", ctx, { source: named(reason) });
  });

  pi.on("session_compact", async (_, ctx) => {
    await hook("session-start", ctx, { source: "compact" });
  });

  pi.on("session_shutdown", async ({ reason }, ctx) => {
    session.abort();
    waiting?.abort();
    if (reason !== "reload") await hook("session-end", ctx, { reason: named(reason) });
  });

  pi.on("input", async ({ text, source }, ctx) => {
    if (source !== "extension") await hook("prompt", ctx, { prompt: text });
    waiting?.abort(); // Or what the person typed would wait for as long as the stop is held.
    // pi splits a command's words as a shell does, which would drop the quotes in a check.
    const [, command, words] = text.match(/^(\/creche:\w+)\s+(.+)/s) ?? [];
    if (command) return { action: "transform", text: `${command} "${words.replaceAll('"', '\\"')} "` };
  });

  pi.on("tool_call", async ({ toolName, input }, ctx) => {
    if (!toolName.startsWith(TOOL_PREFIX)) return;
    await hook("tool", ctx);
    input.crecheSessionId = ctx.sessionManager.getSessionId();
  });

  // pi cuts the middle out of a result of over 20 KB, and so out of a long task.
  pi.on("tool_result", ({ toolName, structuredContent }) => {
    const content = toolName.startsWith(TOOL_PREFIX) && structuredContent?.content;
    if (content && content[0]?.text.length <= WHOLE_CHARS) return { content, structuredContent };
  });

  // Not `agent_before_settle`: it has no signal, so Esc could not end a hold there.
  pi.on("agent_end", async ({ messages }, ctx) => {
    const last = messages.findLast(({ role }) => role === "assistant");
    failure = last?.stopReason === "error" ? (last.errorMessage ?? "an error") : undefined;
    if (failure || ctx.signal?.aborted || ctx.hasPendingMessages()) return;
    const signal = AbortSignal.any([startWaiting(), ctx.signal].filter(Boolean));
    ctx.ui.setWorkingMessage("Creche is working");
    const reason = await hook("stop", ctx, {}, signal);
    ctx.ui.setWorkingMessage();
    if (reason) tellModel(reason, true, { deliverAs: "followUp" });
  });

  pi.on("agent_settled", async ({ aborted }, ctx) => {
    if (aborted) await hook("interrupt", ctx);
    else if (failure) await hook("failure", ctx, { error: failure });
    if (aborted || !ctx.hasUI) return; // A headless pi is about to exit.
    const signal = startWaiting();
    run(hooks.wake, ctx, {}, signal).then(({ status, stderr }) => {
      if (status === WAKES && !signal.aborted) tellModel(stderr, true, { triggerTurn: true });
    });
  });
}
