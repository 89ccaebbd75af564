// What leaks and churn cost, as stacked bars by day and a table of totals.

import { ask } from "./data.js";
import { h } from "./dom.js";
import { hundredths, isChosen, resourceTime, total, unitOf } from "./format.js";
import { clusterChooser, shortCluster } from "./links.js";
import { dayChart, longerPeriod, period, periodChooser, periodText, resourceChoice } from "./plot.js";
import { blindNote, blindTo } from "./sight.js";
import { href, param } from "./state.js";
import { chooser, emptyState, paged, swatch, table, viewTitle, whenLoaded } from "./widgets.js";

const WASTE_DIMENSIONS = /** @type {const} */ (["namespace", "queue", "cause", "flavor", "cluster"]);
/** Groups past this many share the last colour. */
const SERIES = 6;

/** @param {WasteRow[]} rows @param {string} resource @param {(typeof WASTE_DIMENSIONS)[number]} by @param {string} when */
function wasteCards(rows, resource, by, when) {
  const { unit, size } = unitOf(resource);
  const secondsOf = (/** @type {WasteRow[]} */ some) => total(some, ({ seconds }) => seconds);
  const groups = [...Map.groupBy(rows, (row) => row[by])].map(([name, some]) => ({ name, seconds: secondsOf(some) }));
  groups.sort((a, b) => b.seconds - a.seconds);
  const labelOf = (/** @type {string} */ name) => (by === "cluster" ? shortCluster(name) : name || "(none)");
  const rankOf = new Map(groups.map(({ name }, rank) => [name, Math.min(rank, SERIES)]));
  const series = groups
    .slice(0, SERIES + 1)
    .map(({ name }, rank) => ({ name: rank < SERIES ? labelOf(name) : "others", colour: `series-${rank}` }));
  const stacks = new Map(rows.map(({ day }) => [day, series.map(() => 0)]));
  for (const row of rows) {
    const stack = stacks.get(row.day) ?? [];
    stack[rankOf.get(row[by]) ?? 0] += row.seconds / size / 3600;
  }
  const lost = secondsOf(rows);
  const { shown, pager } = paged(groups, 50);
  const lines = shown.map(({ name, seconds }) => {
    const findings = href("", { cluster: param("cluster"), sort: "cost", [by === "flavor" ? "q" : by]: name });
    return [
      swatch(
        `series-${rankOf.get(name)}`,
        name && by !== "flavor" ? h("a", { href: findings }, labelOf(name)) : labelOf(name),
      ),
      hundredths(seconds / size / 3600),
      `${((100 * seconds) / lost).toFixed(1)}%`,
    ];
  });
  const headline = h(
    "h2",
    { class: "total" },
    resourceTime(resource, lost),
    h("span", { class: "muted" }, ` lost to leaks and churn ${when}`),
  );
  return [
    h("section", { class: "card" }, headline, dayChart(stacks, series, `${unit}-hours`)),
    h("section", { class: "card" }, table([by, `>${unit}-hours`, ">Share"], lines), pager),
  ];
}

/** @returns {Child} */
export function wasteView() {
  const asked = ask("waste", { since: period(), cluster: param("cluster") }, 30_000);
  const all = asked.value?.rows.filter(({ seconds }) => seconds > 0) ?? [];
  const { resource, control } = resourceChoice(all);
  const rows = all.filter((row) => isChosen(resource, row.resource));
  const by = WASTE_DIMENSIONS.find((name) => name === param("by")) ?? WASTE_DIMENSIONS[0];
  const when = periodText(asked.value?.since);
  const blind = blindTo("quota-leak");
  const none = blind.length
    ? emptyState(
        "Waste cannot be measured",
        `None was seen ${when}, but this input does not show every leak.`,
        longerPeriod(),
      )
    : emptyState("No waste", `No leak or churn cost anything ${when}.`, longerPeriod());
  const grouping = chooser(
    "group by",
    "by",
    WASTE_DIMENSIONS.map((name) => [name, `By ${name}`]),
    by,
  );
  return [
    viewTitle("Waste"),
    h("div", { class: "filters" }, clusterChooser(), periodChooser(), grouping, control),
    h(
      "div",
      { class: "stack" },
      whenLoaded(asked, () => (rows.length ? wasteCards(rows, resource, by, when) : h("div", { class: "card" }, none))),
      blindNote("Waste that could not be seen is not counted.", blind),
    ),
  ];
}
