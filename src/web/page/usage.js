// Where the quota time went: stacked states by day, and a table by team, flavor or another group.

import { ask } from "./data.js";
import { h } from "./dom.js";
import { hundredths, isChosen, total, unitOf } from "./format.js";
import { clusterChooser, shortCluster } from "./links.js";
import { dayChart, longerPeriod, meter, period, periodChooser, periodText, resourceChoice } from "./plot.js";
import { blindNote, blindTo } from "./sight.js";
import { currentParams, param, setParams } from "./state.js";
import { button, chooser, emptyState, filterChips, paged, table, viewTitle, whenLoaded } from "./widgets.js";

const USAGE_FRESH_MS = 30_000;
const MONEY = "money";

/** The states that add up to what was held. */
const USAGE_STATES = /** @type {const} */ ([
  ["running", "running", "working"],
  ["checks", "admission checks", "checks"],
  ["noPod", "no pod", "idle"],
  ["pending", "pod pending", "starting"],
  ["failing", "pod failing", "failing"],
  ["stopping", "stopping", "stopping"],
  ["unknown", "not seen", "held"],
]);

const USAGE_GROUPS = [
  ["namespace", "By namespace"],
  ["team", "By team"],
  ["flavor", "By flavor"],
  ["queue", "By queue"],
  ["cohort", "By cohort"],
  ["submitter", "By submitter"],
  ["ownerKind", "By owner kind"],
  ["cluster", "By cluster"],
];

/**
 * How rows become figures: the hours of one resource, or the money of all that have a price.
 * @typedef {{unit: string, of: (rows: UsageRow[], field: keyof UsageSeconds) => number}} Measure
 */

/** @param {string} resource @returns {Measure} */
function hoursOf(resource) {
  const { unit, size } = unitOf(resource);
  const of = (/** @type {UsageRow[]} */ rows, /** @type {keyof UsageSeconds} */ field) =>
    total(rows, (row) => (isChosen(resource, row.resource) ? (row.seconds[field] ?? 0) / size / 3600 : 0));
  return { unit: `${unit}-hours`, of };
}

/** Each row is of one flavor and resource, so one price holds for all of its states. @param {string | null} currency @returns {Measure} */
function moneyOf(currency) {
  const of = (/** @type {UsageRow[]} */ rows, /** @type {keyof UsageSeconds} */ field) =>
    total(rows, ({ cost, seconds }) => (cost && seconds.held ? (cost * (seconds[field] ?? 0)) / seconds.held : 0));
  return { unit: currency ?? "money", of };
}

/** @param {UsageRow[]} rows @param {Measure} measure @param {boolean} isMoney */
function usageTiles(rows, { unit, of }, isMoney) {
  const [held, running, unknown] = [of(rows, "held"), of(rows, "running"), of(rows, "unknown")];
  const isBlind = held > 0 && unknown >= held * 0.999;
  /** @param {number | null} value @param {string} label */
  const tile = (value, label) =>
    h("div", { class: "tile" }, h("b", {}, value === null ? "?" : hundredths(value)), label);
  return h(
    "div",
    { class: "tiles" },
    tile(held, `${unit} held`),
    tile(isBlind ? null : running, `running${held && !isBlind ? ` (${Math.round((100 * running) / held)}%)` : ""}`),
    tile(isBlind ? null : Math.max(held - running - unknown, 0), "held with no working pod"),
    tile(isBlind ? null : of(rows, "discarded"), "ran, but was discarded"),
    !isMoney && tile(of(rows, "waited"), "asked for while waiting"),
    !isMoney && of(rows, "idle") > 0 && tile(of(rows, "idle"), "of quota that nobody held"),
  );
}

/** @param {UsageRow[]} rows @param {Measure} measure */
function usageChart(rows, { unit, of }) {
  const days = [...Map.groupBy(rows, (row) => row.day ?? "")];
  const stacks = new Map(days.map(([day, some]) => [day, USAGE_STATES.map(([field]) => of(some, field))]));
  return dayChart(
    stacks,
    USAGE_STATES.map(([, name, colour]) => ({ name, colour })),
    unit,
  );
}

/** @param {UsageRow} row @param {string} by */
function groupOf(row, by) {
  return String(row[by] ?? "(none)");
}

/** @param {UsageRow[]} rows @param {string} by @param {Measure} measure @param {boolean} isMoney */
function usageTable(rows, by, { unit, of }, isMoney) {
  const groups = [...Map.groupBy(rows, (row) => groupOf(row, by))].map(([name, some]) => ({
    name,
    some,
    held: of(some, "held"),
  }));
  const used = groups
    .filter(({ some, held }) => held || (!isMoney && of(some, "waited")))
    .sort((a, b) => b.held - a.held);
  const states = USAGE_STATES.filter(([field]) => of(rows, field) > 0);
  const columns = isMoney ? states : [...states, /** @type {const} */ (["waited", "waited"])];
  const { shown, pager } = paged(used, 50);
  const lines = shown.map(({ name, some, held }) => [
    button(
      by === "cluster" ? shortCluster(name) : name,
      () => setParams({ only: name === param("only") ? "" : name }),
      {
        class: "link",
        "aria-pressed": String(name === param("only")),
      },
    ),
    meter(
      states.map(([field, , colour]) => [colour, of(some, field)]),
      used[0].held,
    ),
    h("b", {}, hundredths(held)),
    ...columns.map(([field]) => h("span", { class: !of(some, field) && "zero" }, hundredths(of(some, field)))),
  ]);
  const headings = [by === "ownerKind" ? "owner kind" : by, unit, ">Held", ...columns.map(([, name]) => `>${name}`)];
  return h("section", { class: "card usage" }, table(headings, lines), pager);
}

/** @returns {Child} */
export function usageView() {
  const by = USAGE_GROUPS.find(([name]) => name === param("by"))?.[0] ?? "namespace";
  const only = param("only");
  /** @param {string[]} fields */
  const usageBy = (...fields) =>
    ask(
      "usage",
      {
        ...currentParams("cluster", "namespace", "queue"),
        since: period(),
        by: [...new Set(fields)].join(","),
        limit: "10000",
      },
      USAGE_FRESH_MS,
    );
  const [groups, days] = [usageBy(by, "flavor"), only ? usageBy("day", by, "flavor") : usageBy("day", "flavor")];
  const all = groups.value?.rows ?? [];
  const { resource, control } = resourceChoice(all);
  const hasPrices = all.some(({ cost }) => cost);
  const isMoney = hasPrices && param("in") === MONEY;
  const measure = isMoney ? moneyOf(groups.value?.currency ?? null) : hoursOf(resource);
  const unpriced = new Set(
    all
      .filter(({ cost, seconds }) => isMoney && cost === null && seconds.held)
      .map((row) => `${row.resource} of ${row.flavor}`),
  );
  const chosen = (/** @type {UsageRow[]} */ rows) => rows.filter((row) => !only || groupOf(row, by) === only);
  const when = periodText(groups.value?.since);
  const blind = blindTo("quota-leak");
  const none = blind.length
    ? emptyState(
        "Usage cannot be measured",
        `None was seen ${when}, but this input does not show every Workload.`,
        longerPeriod(),
      )
    : emptyState("No usage", `No Workload held or asked for quota ${when}.`, longerPeriod());
  const title = h("h2", {}, `Quota held ${when}, by what its pods did`, only && `: ${only}`);
  const cards = () => [
    usageTiles(chosen(all), measure, isMoney),
    h(
      "section",
      { class: "card" },
      title,
      whenLoaded(days, ({ rows }) => chosen(rows).length > 0 && usageChart(chosen(rows), measure)),
    ),
    usageTable(all, by, measure, isMoney),
    unpriced.size > 0 &&
      h("p", { class: "note" }, `These have no price, and are left out: ${[...unpriced].join(", ")}.`),
  ];
  return [
    viewTitle("Usage"),
    h(
      "div",
      { class: "filters" },
      clusterChooser(),
      periodChooser(),
      chooser("group by", "by", USAGE_GROUPS, by, { only: "" }),
      hasPrices &&
        chooser("unit", "in", [
          ["", "In hours"],
          [MONEY, "In money"],
        ]),
      !isMoney && control,
      filterChips("namespace", "queue", "only"),
    ),
    h(
      "div",
      { class: "stack" },
      whenLoaded(groups, () => (all.length ? cards() : h("div", { class: "card" }, none))),
      blindNote("Usage that could not be seen is not counted.", blind),
    ),
  ];
}
