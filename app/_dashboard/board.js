// Every root run as it stands now, and what each needs from a person.

import { complain, complainUnlessPassing } from "./dialogs.js";
import { connection } from "./connection.js";

const MOST_RUNS = 5000;

export const isOver = (status) => ["completed", "failed", "cancelled"].includes(status);

/** A run's status in a word or two, and the name of its icon and colour. */
export function standing({ status, ending, isDeclined, warnings }) {
  if (ending === "cancelled") return { word: "being cancelled", tone: "cancelled" };
  if (status === "failed" && isDeclined) return { word: "declined", tone: "cancelled" };
  if (status === "completed") return { word: status, tone: warnings ? "warned" : "done" };
  return { word: status, tone: status };
}

/**
 * The needs of a run that have a card, in the daemon's order. Each has a `key` that lasts as long
 * as the need does.
 */
export function needsOf({ run, needs = [], questions = [], hasEnvironment = true }) {
  const asked = new Map(questions.map((question) => [question.effectId, question]));
  return needs.flatMap(({ kind, effectId, headline, detail = "", command }) => {
    if (kind === "pause" || kind === "environment") {
      const hasRestarted = !hasEnvironment;
      const key = `${run.runId} ${standing(run).word} ${hasRestarted}`;
      return { key, run, headline, reason: detail, command, hasRestarted };
    }
    // No question is open while its run is paused, and a task is handed back from a terminal.
    return asked.has(effectId) ? { key: effectId, run, question: asked.get(effectId) } : [];
  });
}

class Board extends EventTarget {
  /** The wire's RunChange by run id. A run that was listed and has not changed has only `run`. */
  entries = new Map();
  isLoaded = false;

  /** Keeps `entries` fresh. It subscribes before it lists, so that no change falls between the two. */
  follow() {
    const heard = new Map();
    let isListing = false;
    let isListed = false;
    const list = async () => {
      const runs = await connection.call("runs", { limit: MOST_RUNS });
      const fresh = new Map([...runs.map((run) => [run.runId, { run }]), ...heard]);
      for (const runId of this.entries.keys()) {
        if (!fresh.has(runId)) this.entries.delete(runId);
      }
      isListed = true;
      this.#take([...fresh.values()]);
    };
    const onItem = (changes) => {
      if (isListed) {
        this.#take(changes);
        return;
      }
      for (const change of changes) heard.set(change.run.runId, change);
      if (!isListing) list().catch(complain);
      isListing = true;
    };
    connection.call("changes", {}, { onItem }).catch(complainUnlessPassing);
  }

  forget(runId) {
    if (this.entries.delete(runId)) this.#take([]);
  }

  #take(changes) {
    const detail = changes.map((after) => ({ before: this.entries.get(after.run.runId), after }));
    for (const change of changes) this.entries.set(change.run.runId, change);
    if (this.isLoaded) this.dispatchEvent(new CustomEvent("news", { detail }));
    this.isLoaded = true;
    this.dispatchEvent(new Event("change"));
  }
}

export const board = new Board();
