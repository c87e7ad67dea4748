// A list of any length that keeps elements only for the rows in view, and takes the keyboard.

import { arrange, h } from "./dom.js";

const MARGIN_ROWS = 6;

export class Rows {
  items = []; // Each has a `key`.
  #cursor = null;
  #elements = new Map();
  #sheet = h("div", { class: "sheet", role: "presentation" });

  /** `onMove` hears of the arrow keys, and `onPick` of a click or Enter. */
  constructor(scroller, { create, update, onMove, onPick }) {
    Object.assign(this, { scroller, create, update, onMove, onPick });
    scroller.append(this.#sheet);
    scroller.addEventListener("scroll", () => this.draw(), { passive: true });
    scroller.addEventListener("keydown", (event) => this.#press(event));
    new ResizeObserver(() => this.draw()).observe(scroller);
  }

  get current() {
    return this.items.find((item) => item.key === this.#cursor);
  }

  show(items) {
    this.items = items;
    this.#sheet.style.setProperty("--rows", items.length);
    this.draw();
  }

  point(key) {
    this.#cursor = key;
  }

  /** Points at an item, and scrolls no further than it takes to show it. */
  reveal(item) {
    const { scroller } = this;
    const height = this.#rowHeight;
    const index = this.items.indexOf(item);
    const least = (index + 1) * height - scroller.clientHeight;
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, least), index * height);
    this.point(item.key);
    this.draw();
  }

  draw() {
    const { scroller } = this;
    const height = this.#rowHeight;
    const first = Math.max(0, Math.floor(scroller.scrollTop / height) - MARGIN_ROWS);
    const room = Math.ceil(scroller.clientHeight / height) + 2 * MARGIN_ROWS;
    const elements = new Map();
    scroller.removeAttribute("aria-activedescendant");
    this.items.slice(first, first + room).forEach((item, offset) => {
      const element = this.#elements.get(item.key) ?? this.#build(item.key);
      element.style.setProperty("--index", first + offset);
      element.ariaPosInSet = first + offset + 1;
      element.ariaSetSize = this.items.length;
      const isCurrent = item.key === this.#cursor;
      element.classList.toggle("cursor", isCurrent);
      if (isCurrent) scroller.setAttribute("aria-activedescendant", element.id);
      this.update(element, item);
      elements.set(item.key, element);
    });
    this.#elements = elements;
    arrange(this.#sheet, [...elements.values()]);
  }

  get #rowHeight() {
    return parseFloat(getComputedStyle(this.scroller).getPropertyValue("--row"));
  }

  #build(key) {
    const element = this.create();
    element.id = `${this.scroller.id}-${key}`;
    element.classList.add("row");
    element.onclick = (event) => {
      this.point(key);
      this.onPick(this.current, event);
    };
    return element;
  }

  #press(event) {
    const { items, current } = this;
    if (!items.length || event.altKey || event.ctrlKey || event.metaKey) return;
    const page = Math.floor(this.scroller.clientHeight / this.#rowHeight);
    const steps = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      End: Infinity,
      Home: -Infinity,
    };
    const step = steps[event.key];
    if (step) {
      const item = items[Math.min(Math.max(items.indexOf(current) + step, 0), items.length - 1)];
      this.reveal(item);
      this.onMove?.(item);
    } else if (current && ["Enter", " "].includes(event.key)) {
      this.onPick(current, event);
    } else {
      return;
    }
    event.preventDefault();
  }
}
