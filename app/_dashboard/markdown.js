// Markdown, which the daemon parses. What comes back names elements, and is never read as HTML.

import { connection } from "./connection.js";
import { h } from "./dom.js";

const MOST_CHARS = 200_000;

/** An element for `text`. It shows that as it is at once, and stays so if the daemon cannot be asked. */
export function markdown(text, onSettled = () => {}) {
  const box = h("div", { class: "markdown" }, h("p", {}, text));
  const parsed = text.length > MOST_CHARS ? Promise.reject() : connection.call("render", { markdown: text });
  parsed
    .then(
      (elements) => box.replaceChildren(...elements.map(build)),
      () => {},
    )
    .then(onSettled);
  return box;
}

function build(element) {
  if (typeof element === "string") return element;
  const [tag, attributes, ...children] = element;
  const away = tag === "a" ? { target: "_blank", rel: "noreferrer" } : {};
  const built = h(tag, { ...attributes, ...away }, ...children.map(build));
  return tag === "table" ? h("div", { class: "wide", tabindex: 0 }, built) : built;
}
