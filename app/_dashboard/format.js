// Figures and names, as a person reads them.

import { HUES } from "./agents.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const [cents, fine] = [2, 4].map(
  (digits) =>
    new Intl.NumberFormat("en", {
      minimumFractionDigits: digits,
      maximumFractionDigits: digits,
      roundingMode: "halfEven",
      useGrouping: false,
    }),
);
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const now = () => Date.now() / 1000;
export const date = (at) => moment.format(at * 1000);
export const count = (n) => n.toLocaleString("en");
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const folder = (path) => path.split("/").findLast(Boolean) ?? path;
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(Math.max(0, seconds) * 1000)}ms`;
  if (seconds < 9.95) return `${seconds.toFixed(1)}s`;
  const whole = Math.round(seconds);
  const [m, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(whole / unit));
  if (days) return `${days}d ${hours % 24}h`;
  if (hours) return `${hours}h ${m % 60}m`;
  return m ? `${m}m ${whole % 60}s` : `${whole}s`;
}

export function ago(at) {
  const seconds = now() - at;
  const unit = [
    [86400, "d"],
    [3600, "h"],
    [60, "m"],
  ].find(([size]) => seconds >= size);
  return unit ? `${Math.floor(seconds / unit[0])}${unit[1]} ago` : "just now";
}

/** Empty if nobody reported it. A tilde marks an estimate. It rounds as `creche show` does. */
export function dollars(cost, isPartial = false) {
  if (cost?.usd == null) return "";
  // As a string it is rounded from its exact value, as in Python.
  const figure = (cost.usd < 0.1 ? fine : cents).format(cost.usd.toFixed(60));
  return `${cost.estimated ? "~" : ""}$${figure}${isPartial ? " or more" : ""}`;
}

/** A line in which no character hides, or turns others round. */
export const visible = (text) =>
  text.replace(/(?!\u200d)[\p{Cc}\p{Cf}]/gu, (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);

/** As it is typed, where a file has "_". */
export const processName = ({ process }) => process.replace(/^[^:]*/, (s) => s.replaceAll("_", "-"));
export const runName = (run) => run.goal || processName(run);

export function tokens(cost) {
  if ((cost?.inputTokens ?? cost?.outputTokens) == null) return "";
  return `${compact.format(cost.inputTokens + cost.outputTokens)} tokens`;
}

/** The name of the icon and colour for the status of an effect. */
export const tone = (status) => (status === "dropped" ? "cancelled" : status);

/** The same agent has the same colour in every run. */
export function hue(agent) {
  return HUES.get(agent) ?? [...agent].reduce((sum, c) => (sum * 31 + c.codePointAt(0)) % 360, 0);
}
