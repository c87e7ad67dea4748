// Figures and names, as a person reads them.

import { HUES } from "./agents.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const fixed = (digits) =>
  new Intl.NumberFormat("en", {
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
    roundingMode: "halfEven",
    useGrouping: false,
  });
const cents = fixed(2);
const fine = fixed(4);
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const now = () => Date.now() / 1000;
export const date = (at) => moment.format(at * 1000);
export const count = (n) => n.toLocaleString("en");
export const countShown = (shown, all) => (shown === all ? count(all) : `${count(shown)} of ${count(all)}`);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const folder = (path) => path.split("/").findLast(Boolean) ?? path;
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(Math.max(0, seconds) * 1000)}ms`;
  if (seconds < 9.95) return `${seconds.toFixed(1)}s`;
  const whole = Math.round(seconds);
  const minutes = Math.floor(whole / 60);
  const hours = Math.floor(minutes / 60);
  const days = Math.floor(hours / 24);
  if (days) return `${days}d ${hours % 24}h`;
  if (hours) return `${hours}h ${minutes % 60}m`;
  return minutes ? `${minutes}m ${whole % 60}s` : `${whole}s`;
}

export function ago(at) {
  const seconds = now() - at;
  for (const [unit, size] of Object.entries({ d: 86400, h: 3600, m: 60 })) {
    if (seconds >= size) return `${Math.floor(seconds / size)}${unit} ago`;
  }
  return "just now";
}

/** The price, rounded as by `creche show`. A tilde marks an estimate. Empty if nobody reported it. */
export function dollars(cost, isPartial = false) {
  if (cost?.usd == null) return "";
  // As a string it is rounded from its exact value, as in Python.
  const figure = (cost.usd < 0.1 ? fine : cents).format(cost.usd.toFixed(60));
  return `${cost.estimated ? "~" : ""}$${figure}${isPartial ? " or more" : ""}`;
}

/** Whether a filter lets `text` through: it has each word of `query`, in any case and order. */
export function hasEveryWord(text, query) {
  const words = query.toLowerCase().split(/\s+/);
  return words.every((word) => text.toLowerCase().includes(word));
}

/** A line in which no character hides, or turns others round. */
export const visible = (text) =>
  text.replace(/(?!\u200d)[\p{Cc}\p{Cf}]/gu, (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);

/** A process's name as it is typed: with "-" where its file has "_". */
export const processName = ({ process }) => process.replace(/^[^:]*/, (s) => s.replaceAll("_", "-"));
export const runName = (run) => run.goal || processName(run);

export function tokens(cost) {
  if ((cost?.inputTokens ?? cost?.outputTokens) == null) return "";
  return `${compact.format(cost.inputTokens + cost.outputTokens)} tokens`;
}

/** The name of the icon and colour for the status of an effect. */
export const tone = (status) => (status === "dropped" ? "cancelled" : status);

/** An agent's colour, which is the same in every run. */
export function hue(agent) {
  return HUES.get(agent) ?? [...agent].reduce((sum, c) => (sum * 31 + c.codePointAt(0)) % 360, 0);
}
