// Building and updating elements. Strings only ever become text nodes.

const MOST_CHARS = 200_000; // Laying out much more would freeze the page.
const PATH_END_CHARS = 20;

export const $ = (selector, root = document) => root.querySelector(selector);

/** A new element. An attribute that begins with "on" is a listener, and a falsy child is left out. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

export function icon(name) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = make("svg");
  svg.classList.add("icon");
  svg.append(make("use"));
  setIcon(svg, name);
  return svg;
}

export function setIcon(svg, name) {
  if (svg.dataset.tone === name) return;
  svg.dataset.tone = name;
  svg.firstChild.setAttribute("href", `#i-${name}`);
}

/** Sets the text only if it has changed, so that a selection in it survives. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Shows a name that is cut where it does not fit. A path is cut in its middle, and keeps its end. */
export function setName(element, text) {
  const lastSlash = text.lastIndexOf("/");
  const cut = lastSlash < 0 ? text.length : Math.max(lastSlash, text.length - PATH_END_CHARS);
  element.classList.add("clipped");
  element.title = text;
  setTexts(element, "span", [text.slice(0, cut), text.slice(cut)]);
}

/** A command, with a button that copies it. */
export function command(text) {
  const onclick = async () => {
    getSelection().selectAllChildren(code); // Where there is no clipboard, it is at least selected.
    await navigator.clipboard?.writeText(text).then(
      () => (button.textContent = "Copied"),
      () => {},
    );
  };
  const code = h("code", {}, text);
  const button = h("button", { class: "quiet", onclick, "aria-label": `Copy ${text}` }, "Copy");
  return h("span", { class: "command" }, code, button);
}

/** A box whose text outlives it and a reload, until its `forget` is called. */
export function draftBox(key, label) {
  const box = h("textarea", { rows: 1, placeholder: label, "aria-label": label });
  box.value = sessionStorage.getItem(`draft ${key}`) ?? "";
  box.oninput = () => sessionStorage.setItem(`draft ${key}`, box.value);
  box.forget = () => {
    box.value = "";
    sessionStorage.removeItem(`draft ${key}`);
  };
  return box;
}

/** Calls `draw` only if `state` is not as it was, so that a selection or an open part survives. */
export function whenChanged(element, state, draw) {
  const text = JSON.stringify(state);
  if (element.drawnFor !== text) draw();
  element.drawnFor = text;
}

/** The parts of one of Creche's sentences, with each command in backticks as code. */
export const withCode = (text) =>
  text.split(/`(creche [^`]+)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));

/** One child of `parent` for each text. */
export function setTexts(parent, tag, texts) {
  while (parent.children.length > texts.length) parent.lastChild.remove();
  while (parent.children.length < texts.length) parent.append(h(tag));
  texts.forEach((text, i) => setText(parent.children[i], text));
}

/** As much of a text as the page can take, and then where the rest is. */
export function bounded(text) {
  if (text.length <= MOST_CHARS) return text;
  return `${text.slice(0, MOST_CHARS)}\n… \`creche events --json\` has the rest.`;
}

/** Fills a section's <pre>, and hides the section if there is nothing to say. */
export function setBlock(section, text, heading) {
  section.hidden = !text;
  setText($("pre", section), bounded(text ?? ""));
  if (heading) setText(section.firstElementChild, heading);
}

/** Makes `wanted` the children. One that is in order is not moved, which would cost it the focus. */
export function arrange(parent, wanted) {
  const kept = new Set(wanted);
  for (const child of [...parent.children]) {
    if (!kept.has(child)) child.remove();
  }
  wanted.forEach((child, i) => {
    if (parent.children[i] !== child) parent.insertBefore(child, parent.children[i] ?? null);
  });
}

export const isAtEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 8;

/** Runs `change`, and keeps `scroller` at its end if the reader had left it there. */
export function following(scroller, change) {
  const atEnd = isAtEnd(scroller);
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

/** A function that runs `draw` in the next frame, once however often it is called. */
export function oncePerFrame(draw) {
  let due = false;
  return () => {
    if (due) return;
    due = true;
    requestAnimationFrame(() => {
      due = false;
      draw();
    });
  };
}
