// Light or dark: as the system has it, unless the person has chosen the other.

import { $ } from "./dom.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const { style } = document.documentElement;

style.colorScheme = localStorage.getItem("theme") ?? "";
$("#theme").onclick = () => {
  const other = prefersDark.matches ? "light" : "dark";
  style.colorScheme = style.colorScheme === other ? "" : other;
  localStorage.setItem("theme", style.colorScheme);
};
