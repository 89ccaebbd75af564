// The one search, in the top bar.

import { h } from "./dom.js";
import { findingText } from "./findings.js";
import { counted, qualified } from "./format.js";
import { clusterNames, clusterTag, shortCluster } from "./links.js";
import { href, keepPlace, redraw, state } from "./state.js";
import { findingBadge, searchTest } from "./widgets.js";

const MOST_OF_A_GROUP = 6;

/** @typedef {{group: string, link: string, label: Child}} Result */

const search = { text: "", open: false, active: 0 };

/** @param {FindingsReport} report @param {string} text @returns {Result[]} */
function reportResults({ findings, queues }, text) {
  const found = searchTest(text);
  const matching = findings.filter((finding) => found(() => findingText(finding)));
  const cohorts = new Map(
    queues.flatMap(({ cluster, cohort }) => (cohort ? [[`${cluster} ${cohort}`, { cluster, cohort }]] : [])),
  );
  /** @template T @param {T[]} items @param {(item: T) => string} textOf */
  const first = (items, textOf) => items.filter((item) => found(() => textOf(item))).slice(0, MOST_OF_A_GROUP);
  return [
    ...first(queues, ({ name, cluster }) => `ClusterQueue/${name} ${cluster}`).map(({ cluster, name }) => ({
      group: "Queues",
      link: href("queues", { cluster, queue: name }),
      label: [h("span", { class: "grow" }, name), clusterTag(cluster)],
    })),
    ...first([...cohorts.values()], ({ cohort }) => `Cohort/${cohort}`).map(({ cluster, cohort }) => ({
      group: "Cohorts",
      link: href("queues", { cluster, cohort }),
      label: [h("span", { class: "grow" }, cohort), clusterTag(cluster)],
    })),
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
          h("code", {}, `${finding.kind}/${finding.cause}`),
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

/** @param {Result} result */
function openResult({ link }) {
  keepPlace();
  changeSearch({ text: "", open: false });
  /** @type {HTMLElement | null} */ (document.activeElement)?.blur();
  location.hash = link;
}

/** @param {Result[]} results @param {number} active */
function resultList(results, active) {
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
    results.length ? options : h("p", { class: "muted" }, "Nothing matches."),
  );
}

export function searchBox() {
  const text = search.text.trim();
  const isOpen = search.open && text !== "";
  const results = isOpen && state.report ? reportResults(state.report, text) : [];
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
    else if (event.key === "Escape") /** @type {HTMLElement} */ (event.target).blur();
  };
  const input = h("input", {
    type: "search",
    role: "combobox",
    placeholder: "Search jobs, Workloads, pods, queues, findings",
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
      input: (event) =>
        changeSearch({ text: /** @type {HTMLInputElement} */ (event.target).value, open: true, active: 0 }),
      focus: () => changeSearch({ open: true }),
      blur: () => changeSearch({ open: false }),
    },
  });
  return h(
    "div",
    { class: "search" },
    input,
    h("kbd", { "aria-hidden": "true" }, "/"),
    isOpen && resultList(results, active),
  );
}
