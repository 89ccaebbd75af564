// The one search, in the top bar.

import { ask } from "./data.js";
import { h } from "./dom.js";
import { findingText } from "./findings.js";
import { counted, qualified } from "./format.js";
import { clusterNames, clusterTag, shortCluster, timelineHref } from "./links.js";
import { href, keepPlace, redraw, state } from "./state.js";
import { findingBadge, searchTest } from "./widgets.js";

const MOST_OF_A_GROUP = 6;
/** The daemon is asked once the typing has paused for this long. */
const TYPING_MS = 150;

/** @typedef {{group: string, link: string, label: Child}} Result */

/** `entered` says that Enter was pressed before the results had come. */
const search = { text: "", settled: "", open: false, active: 0, entered: false };
let typingTimer = 0;

/** @param {NameMatch[]} matches @param {string} text @returns {Result[]} */
function objectResults(matches, text) {
  const results = matches.map(({ cluster, namespace, kind, name, owner }) => {
    const isOwner = kind === owner.kind && name === owner.name;
    const of = !isOwner && h("span", { class: "muted" }, ` of ${owner.kind} ${owner.name}`);
    const label = [
      h("span", { class: "grow" }, h("span", { class: "muted" }, `${kind} `), qualified(namespace, name), of),
      clusterTag(cluster),
    ];
    return { group: "Jobs, Workloads and pods", link: timelineHref(cluster, namespace, owner), label };
  });
  const all = {
    group: "Jobs, Workloads and pods",
    link: href("workloads", { q: text }),
    label: "List the unfinished Workloads with this name",
  };
  return results.length < MOST_OF_A_GROUP ? results : [...results, all];
}

/** @param {FindingsReport} report @param {string} text @returns {Result[]} */
function reportResults({ findings, queues, cohorts }, text) {
  const found = searchTest(text);
  const matching = findings.filter((finding) => found(() => findingText(finding)));
  /** @template T @param {T[]} items @param {(item: T) => string} textOf */
  const first = (items, textOf) => items.filter((item) => found(() => textOf(item))).slice(0, MOST_OF_A_GROUP);
  return [
    ...first(queues, ({ name, cluster }) => `ClusterQueue/${name} ${cluster}`).map(({ cluster, name }) => ({
      group: "Queues",
      link: href("queues", { cluster, queue: name }),
      label: [h("span", { class: "grow" }, name), clusterTag(cluster)],
    })),
    ...first(cohorts, ({ name }) => `Cohort/${name}`).map(({ cluster, name: cohort }) => ({
      group: "Cohorts",
      link: href("queues", { cluster, cohort }),
      label: [h("span", { class: "grow" }, cohort), clusterTag(cluster)],
    })),
    ...first([...new Set(queues.flatMap(({ namespaces }) => namespaces ?? []))], (name) => `Namespace/${name}`).map(
      (namespace) => ({
        group: "Namespaces",
        link: href("workloads", { namespace }),
        label: namespace,
      }),
    ),
    ...first(clusterNames(), String).map((cluster) => ({
      group: "Clusters",
      link: href("", { cluster }),
      label: shortCluster(cluster),
    })),
    ...matching.slice(0, MOST_OF_A_GROUP).map((finding) => ({
      group: "Findings",
      link: href("finding", {}, finding.id),
      label: [
        h(
          "span",
          { class: "grow" },
          qualified(finding.namespace, finding.owner.name),
          " ",
          h("code", { class: "muted" }, `${finding.kind}/${finding.cause}`),
        ),
        clusterTag(finding.cluster),
        findingBadge(finding),
      ],
    })),
    ...(matching.length > 1
      ? [{ group: "Findings", link: href("", { q: text }), label: `List all ${counted(matching.length, "finding")}` }]
      : []),
  ];
}

/** @param {Partial<typeof search>} changes */
function changeSearch(changes) {
  Object.assign(search, changes);
  redraw();
}

/** @param {string} text */
function typeSearch(text) {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => changeSearch({ settled: text.trim() }), TYPING_MS);
  changeSearch({ text, open: true, active: 0, entered: false });
}

/** @param {Result} result */
function openResult({ link }) {
  keepPlace();
  changeSearch({ text: "", open: false });
  /** @type {HTMLElement | null} */ (document.activeElement)?.blur();
  location.hash = link;
}

/** @param {Result[]} results @param {number} active @param {string} note */
function resultList(results, active, note) {
  const options = results.map((result, index) => [
    result.group !== results[index - 1]?.group && h("h3", { role: "presentation" }, result.group),
    h(
      "a",
      {
        id: `result-${index}`,
        role: "option",
        href: result.link,
        tabindex: -1,
        "aria-selected": String(index === active),
        on: { click: () => changeSearch({ text: "", open: false }) },
      },
      result.label,
    ),
  ]);
  // The box must keep the focus, or the list would close before the click.
  const on = { mousedown: (/** @type {MouseEvent} */ event) => event.preventDefault() };
  return h(
    "div",
    { id: "results", class: "results", role: "listbox", on },
    options,
    note && h("p", { class: "muted" }, note),
  );
}

export function searchBox() {
  const text = search.text.trim();
  const isOpen = search.open && text !== "";
  const asked =
    isOpen && text === search.settled ? ask("search", { q: text, limit: String(MOST_OF_A_GROUP) }, 30_000) : null;
  // The list appears in one piece, so that no result moves while it is being chosen.
  const results =
    asked?.status && state.report
      ? [...objectResults(asked.value?.matches ?? [], text), ...reportResults(state.report, text)]
      : [];
  const note = asked?.problem
    ? `Jobs cannot be searched. ${asked.problem}`
    : results.length
      ? ""
      : asked?.status
        ? "Nothing matches."
        : "Searching…";
  if (search.entered && asked?.status) {
    search.entered = false;
    if (results.length) queueMicrotask(() => openResult(results[0]));
  }
  const active = Math.min(search.active, results.length - 1);
  /** @param {KeyboardEvent} event */
  const keydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: results.length - 1 }[event.key];
    if (step !== undefined && results.length) {
      event.preventDefault();
      changeSearch({ active: (active + step) % results.length });
      queueMicrotask(() =>
        document.querySelector(".results [aria-selected=true]")?.scrollIntoView({ block: "nearest" }),
      );
    } else if (event.key === "Enter" && results.length) openResult(results[active]);
    else if (event.key === "Enter") changeSearch({ entered: isOpen });
    else if (event.key === "Escape") /** @type {HTMLElement} */ (event.target).blur();
  };
  const input = h("input", {
    type: "search",
    role: "combobox",
    placeholder: "Search jobs, pods, queues, findings",
    value: search.text,
    autocomplete: "off",
    spellcheck: "false",
    "aria-label": "Search",
    "aria-controls": "results",
    "aria-expanded": String(isOpen),
    "aria-activedescendant": results.length > 0 && `result-${active}`,
    "data-key": "search",
    on: {
      keydown,
      input: (event) => typeSearch(/** @type {HTMLInputElement} */ (event.target).value),
      focus: () => changeSearch({ open: true }),
      blur: () => changeSearch({ open: false }),
    },
  });
  return h(
    "div",
    { class: "search" },
    input,
    h("kbd", { "aria-hidden": "true" }, "/"),
    isOpen && resultList(results, active, note),
  );
}
