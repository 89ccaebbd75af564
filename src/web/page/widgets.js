// The small parts that the views share.

import { h } from "./dom.js";
import { figure } from "./format.js";
import { param, redraw, setParams, state } from "./state.js";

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
 * @param {Record<string, string>} also what else a choice changes
 */
export function chooser(label, name, options, current = param(name), also = {}) {
  const all = options.some(([value]) => value === current) ? options : [...options, [current]];
  /** @param {Event} event */
  const change = (event) =>
    setParams({ [name]: /** @type {HTMLSelectElement} */ (event.target).value, page: "", ...also });
  return h(
    "select",
    { name, "aria-label": label, "data-key": name, on: { change } },
    all.map(([value, text = value]) => h("option", { value, selected: value === current }, text)),
  );
}

/** The filters that the URL sets and no list offers, each with a button that removes it. @param {string[]} names */
export function filterChips(...names) {
  return names.filter(param).map((name) => {
    const label = `${name === "q" ? "matching" : name} ${param(name)}`;
    const attributes = { class: "chip", "aria-label": `Remove the filter: ${label}` };
    return button(`${label} ×`, () => setParams({ [name]: "", page: "" }), attributes);
  });
}

/** A test for whether a text holds every one of the words. @param {string} search */
export function searchTest(search) {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  return (/** @type {() => string} */ text) => {
    const lower = words.length ? text().toLowerCase() : "";
    return words.every((word) => lower.includes(word));
  };
}

/** The buttons that turn a list's pages. @param {number} page from 1 @param {number} size @param {number} count @param {number} reachable how many of them the pages can reach */
export function pagerOf(page, size, count, reachable = count) {
  /** @param {string} label @param {number} to */
  const turn = (label, to) => {
    /** @param {MouseEvent} event */
    const click = (event) => {
      /** @type {Element} */ (event.currentTarget).closest(".card, main")?.scrollIntoView();
      setParams({ page: String(to) });
    };
    return h(
      "button",
      {
        type: "button",
        "data-key": label,
        disabled: to < 1 || (to - 1) * size >= Math.min(count, reachable),
        on: { click },
      },
      label,
    );
  };
  const range = `${figure((page - 1) * size + 1)}–${figure(Math.min(page * size, count))} of ${figure(count)}`;
  return (
    count > size &&
    h("div", { class: "pager" }, h("span", {}, range), turn("Previous", page - 1), turn("Next", page + 1))
  );
}

export function pageNumber() {
  return Math.max(Number.parseInt(param("page"), 10) || 1, 1);
}

/** The items on the URL's page, and the buttons to turn it. @template T @param {T[]} items @param {number} size */
export function paged(items, size) {
  const page = Math.min(pageNumber(), Math.max(Math.ceil(items.length / size), 1));
  return { shown: items.slice((page - 1) * size, page * size), pager: pagerOf(page, size, items.length) };
}

/** Draws an answer once it has come, and says so if the latest attempt failed. @template T @param {Asked<T>} asked @param {(value: T) => Child} draw @returns {Child} */
export function whenLoaded({ value, status, problem }, draw) {
  if (status === 404 && state.link === "saved") return emptyState("This is not included in this report");
  if (value === null) return problem ? emptyState("The daemon could not answer", problem) : emptyState("Loading…");
  return [
    problem && h("p", { class: "note warning" }, "This may be out of date: the last request failed. ", problem),
    draw(value),
  ];
}

/** A view's title, for those who cannot see the tabs. @param {string} text */
export function viewTitle(text) {
  return h("h1", { class: "unseen" }, text);
}

/** Names with their values, less those that have none. @param {[string, Child][]} rows */
export function factList(rows) {
  return h(
    "dl",
    {},
    rows.map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
  );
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

/** A colour's meaning. @param {string} colourClass @param {Child} text */
export function swatch(colourClass, text) {
  return h("span", { class: "key" }, h("i", { class: colourClass }), text);
}

/** The first of a longer list. @param {Child[]} names @param {number} total @param {number} most */
export function someOf(names, total = names.length, most = 5) {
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

/** A command with a button that copies it, unless its names are pseudonyms. @param {string} text */
export function command(text) {
  const on = { click: (/** @type {MouseEvent} */ event) => copy(text, event) };
  const label = copied === text ? "Copied" : "Copy";
  return h(
    "div",
    { class: "command" },
    !state.report?.redacted && h("button", { type: "button", on }, label),
    h("code", {}, unbroken(text)),
  );
}

/** A line with `**bold**` and `` `code` ``. @param {string} text */
export function inline(text) {
  return text.split(/(`[^`]+`|\*\*[^*]+\*\*)/).map(
    /** @returns {Child} */ (part, index) => {
      if (index % 2 === 0) return unbroken(part);
      return part.startsWith("`") ? h("code", {}, part.slice(1, -1)) : h("strong", {}, inline(part.slice(2, -2)));
    },
  );
}
