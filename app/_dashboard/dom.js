// Building and updating elements. Strings only ever become text nodes.

const MOST_CHARS = 200_000; // Laying out much more would freeze the page.

export const $ = (selector, root = document) => root.querySelector(selector);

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

/** Text that is unchanged is left alone, so that a selection in it survives. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Creche's own sentences put commands in backticks. */
export const withCode = (text) =>
  text.split(/`(creche [^`]+)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));

/** One child of `parent` for each text. */
export function setTexts(parent, tag, texts) {
  while (parent.children.length > texts.length) parent.lastChild.remove();
  texts.forEach((text, i) => setText(parent.children[i] ?? parent.appendChild(h(tag)), text));
}

/** Fills a section's <pre>, and hides the section if there is nothing to say. */
export function setBlock(section, text, heading) {
  section.hidden = !text;
  const rest = text?.length > MOST_CHARS ? "\n… `creche events --json` has the rest." : "";
  setText($("pre", section), (text ?? "").slice(0, MOST_CHARS) + rest);
  if (heading) setText(section.firstElementChild, heading);
}

/** Makes `wanted` the children. One that is in order is not moved, which would cost it the focus. */
export function arrange(parent, wanted) {
  const kept = new Set(wanted);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  wanted.forEach((child, i) => {
    if (parent.children[i] !== child) parent.insertBefore(child, parent.children[i] ?? null);
  });
}

/** Runs `change`, and keeps `scroller` at its end if the reader had left it there. */
export function following(scroller, change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 8;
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
