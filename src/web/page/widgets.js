// The small parts that the views share.

import { h } from "./dom.js";
import { figure } from "./format.js";
import { param, redraw, setParams } from "./state.js";

/** The class that colours a finding. @param {Finding} finding */
export function tone({ state, severity, outcome }) {
  if (state === "firing") return severity;
  return outcome === "killed-while-stuck" || outcome === "deactivated" ? "warning" : state;
}

/** @param {string} text @param {string} toneClass */
export function badge(text, toneClass = "") {
  return h("span", { class: `badge ${toneClass}` }, text);
}

/** @param {Finding} finding */
export function findingBadge(finding) {
  return badge(finding.state === "firing" ? finding.severity : (finding.outcome ?? finding.state), tone(finding));
}

/** @param {string} title @param {Child[]} explanation */
export function emptyState(title, ...explanation) {
  return h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, explanation));
}

/** @param {string} label @param {() => void} click @param {Attributes} attributes */
export function button(label, click, attributes = {}) {
  return h("button", { type: "button", "data-key": label, on: { click }, ...attributes }, label);
}

/**
 * A drop-down list whose value is kept in the URL.
 * @param {string} label @param {string} name @param {string[][]} options values with their texts
 */
export function chooser(label, name, options, current = param(name)) {
  const all = options.some(([value]) => value === current) ? options : [...options, [current]];
  /** @param {Event} event */
  const change = (event) => setParams({ [name]: /** @type {HTMLSelectElement} */ (event.target).value, page: "" });
  return h(
    "select",
    { name, "aria-label": label, "data-key": name, on: { change } },
    all.map(([value, text = value]) => h("option", { value, selected: value === current }, text)),
  );
}

/** A search box whose text is kept in the URL as `q`. @param {string} placeholder */
export function searchBox(placeholder) {
  /** @param {Event} event */
  const input = (event) => setParams({ q: /** @type {HTMLInputElement} */ (event.target).value, page: "" });
  const value = param("q");
  return h("input", { type: "search", placeholder, value, "aria-label": placeholder, "data-key": "q", on: { input } });
}

/** A test for whether a text holds every word in the search box. */
export function searchTest() {
  const words = param("q").toLowerCase().split(/\s+/).filter(Boolean);
  return (/** @type {() => string} */ text) => {
    const lower = words.length ? text().toLowerCase() : "";
    return words.every((word) => lower.includes(word));
  };
}

/** The items on the URL's page, and the buttons to turn it. @template T @param {T[]} items @param {number} size */
export function paged(items, size) {
  const last = Math.max(Math.ceil(items.length / size), 1);
  const page = Math.min(Math.max(Number.parseInt(param("page"), 10) || 1, 1), last);
  const [start, end] = [(page - 1) * size, Math.min(page * size, items.length)];
  const pager =
    last > 1 &&
    h(
      "div",
      { class: "pager" },
      h("span", {}, `${figure(start + 1)}–${figure(end)} of ${figure(items.length)}`),
      button("Previous", () => setParams({ page: String(page - 1) }), { disabled: page === 1 }),
      button("Next", () => setParams({ page: String(page + 1) }), { disabled: page === last }),
    );
  return { shown: items.slice(start, end), pager };
}

/** Headings that start with `>` are those of numbers. @param {string[]} headings @param {Child[][]} rows */
export function table(headings, rows) {
  const classes = headings.map((heading) => heading.startsWith(">") && "number");
  const head = headings.map((text, column) => h("th", { class: classes[column] }, text.replace(">", "")));
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      row.map((cell, column) => h("td", { class: classes[column] }, cell)),
    ),
  );
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/** @param {string} title @param {Child[]} content */
export function card(title, ...content) {
  return h("section", { class: "card" }, h("h2", {}, title), content);
}

/** A colour's meaning. @param {string} colourClass @param {string} text */
export function swatch(colourClass, text) {
  return h("span", { class: "key" }, h("i", { class: colourClass }), text);
}

/** The first of a longer list. @param {string[]} names @param {number} total @param {number} most */
export function someOf(names, total, most) {
  const shown = names.slice(0, most);
  const rest = total - shown.length;
  return [
    shown.map((name) => h("div", {}, name)),
    rest > 0 && h("div", { class: "muted" }, `and ${figure(rest)} more`),
  ];
}

/** Keeps lines from breaking at the hyphens inside names and flags. @param {string} text */
export function unbroken(text) {
  return text.split(/(\s+)/).map((word) => (word.includes("-") ? h("span", { class: "word" }, word) : word));
}

let copied = "";

/** @param {string} text @param {MouseEvent} event */
async function copy(text, event) {
  const pressed = /** @type {HTMLElement} */ (event.currentTarget);
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // A page on plain HTTP has no clipboard API. If the old way fails too, the text is at least selected.
    getSelection()?.selectAllChildren(pressed.nextElementSibling ?? pressed);
    if (!document.execCommand("copy")) return;
  }
  copied = text;
  redraw();
  setTimeout(() => {
    copied = "";
    redraw();
  }, 2000);
}

/** A command with a button that copies it. @param {string} text */
export function command(text) {
  const on = { click: (/** @type {MouseEvent} */ event) => copy(text, event) };
  const label = copied === text ? "Copied" : "Copy";
  return h("div", { class: "command" }, h("button", { type: "button", on }, label), h("code", {}, unbroken(text)));
}

/** A line with `**bold**` and `` `code` ``. @param {string} text */
export function inline(text) {
  return text.split(/(`[^`]+`|\*\*[^*]+\*\*)/).map(
    /** @returns {Child} */ (part, index) => {
      if (index % 2 === 0) return part;
      return part.startsWith("`") ? h("code", {}, part.slice(1, -1)) : h("strong", {}, inline(part.slice(2, -2)));
    },
  );
}
