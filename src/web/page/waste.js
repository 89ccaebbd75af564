// What leaks and churn cost, as stacked bars by day and a table of totals.

import { h, svg } from "./dom.js";
import { byWorth, DAY, figure, instant, iso, resourceTime, unitOf } from "./format.js";
import { param, state } from "./state.js";
import { chooser, emptyState, paged, swatch, table } from "./widgets.js";

const DIMENSIONS = /** @type {const} */ (["namespace", "queue", "cause", "flavor", "cluster"]);
const PERIODS = [7, 30, 90, 400];
/** Groups past this many share the last colour. */
const SERIES = 6;

/** @param {WasteRow[]} rows @param {(row: WasteRow) => string} groupOf @returns {[string, number][]} largest first */
function totalsBy(rows, groupOf) {
  /** @type {Map<string, number>} */
  const totals = new Map();
  for (const row of rows) totals.set(groupOf(row), (totals.get(groupOf(row)) ?? 0) + row.seconds);
  return [...totals].sort((a, b) => b[1] - a[1]);
}

/** A round step that divides `most` into at most five. @param {number} most */
function roundStep(most) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  return power * ([1, 2, 5].find((factor) => power * factor * 5 >= most) ?? 10);
}

/** @param {string[]} days @param {number[][]} stacks hours by day and series @param {string[]} names @param {string} unit */
function wasteChart(days, stacks, names, unit) {
  const [left, top, bottom, width] = [56, 10, 250, state.chartWidth];
  const most = Math.max(...stacks.map((stack) => stack.reduce((a, b) => a + b)));
  const step = roundStep(most);
  const lines = Math.ceil(most / step);
  const y = (/** @type {number} */ hours) => bottom - (hours / (step * lines)) * (bottom - top);
  const slot = (width - left) / days.length;
  const grid = Array.from({ length: lines + 1 }, (_, line) => [
    svg("line", { class: "grid", x1: left, x2: width, y1: y(line * step), y2: y(line * step) }),
    svg("text", { class: "who", x: left - 8, y: y(line * step) + 4, "text-anchor": "end" }, figure(line * step)),
  ]);
  const columns = days.map((day, index) => {
    const x = left + index * slot;
    let below = 0;
    const bars = stacks[index].map((hours, series) => {
      below += hours;
      const box = { x: x + slot * 0.15, width: slot * 0.7, y: y(below), height: bottom - y(hours) };
      const tip = `${day}, ${names[series]}: ${figure(hours)} ${unit}`;
      return hours > 0 && svg("rect", { class: `bar series-${series}`, ...box }, svg("title", {}, tip));
    });
    const named = (days.length - 1 - index) % Math.ceil(64 / slot) === 0;
    const middle = Math.min(x + slot / 2, width - 18);
    return [bars, named && svg("text", { class: "tick", x: middle, y: bottom + 18 }, day.slice(5))];
  });
  const label = `${unit} lost on each day. The table below has the totals.`;
  return svg("svg", { class: "plot", width, height: bottom + 26, role: "img", "aria-label": label }, grid, columns);
}

/** @param {WasteRow[]} rows of one resource @param {string[]} days @param {(typeof DIMENSIONS)[number]} by */
function wasteCards(rows, days, by) {
  const { resource } = rows[0];
  const { unit, size } = unitOf(resource);
  const totals = totalsBy(rows, (row) => row[by]);
  const total = totals.reduce((sum, [, seconds]) => sum + seconds, 0);
  const seriesOf = new Map(totals.map(([name], rank) => [name, Math.min(rank, SERIES)]));
  const names = totals.slice(0, SERIES + 1).map(([name], rank) => (rank < SERIES ? name || "unknown" : "others"));
  const stacks = days.map(() => names.map(() => 0));
  const dayIndex = new Map(days.map((day, index) => [day, index]));
  for (const row of rows) stacks[dayIndex.get(row.day) ?? 0][seriesOf.get(row[by]) ?? 0] += row.seconds / size / 3600;
  const { shown, pager } = paged(totals, 50);
  const lines = shown.map(([name, seconds]) => [
    swatch(`series-${seriesOf.get(name)}`, name || "unknown"),
    figure(seconds / size / 3600),
    `${((100 * seconds) / total).toFixed(1)}%`,
  ]);
  return [
    h(
      "section",
      { class: "card" },
      h(
        "h2",
        { class: "total" },
        resourceTime(resource, total),
        h("span", { class: "muted" }, ` lost from ${days[0]} to ${days.at(-1)} (UTC)`),
      ),
      h("div", { class: "canvas" }, wasteChart(days, stacks, names, `${unit}-hours`)),
      h(
        "div",
        { class: "legend" },
        h(
          "div",
          {},
          names.map((name, series) => swatch(`series-${series}`, name)),
        ),
      ),
    ),
    h("section", { class: "card" }, table([by, `>${unit}-hours`, ">Share"], lines), pager),
  ];
}

/** @param {FindingsReport} report @returns {Child} */
export function wasteView({ input }) {
  if (!state.waste) return emptyState("Loading…");
  const period = PERIODS.find((days) => String(days) === param("days")) ?? 30;
  const by = DIMENSIONS.find((name) => name === param("by")) ?? DIMENSIONS[0];
  const newest = input.to ? instant(input.to) : Date.now();
  const days = Array.from({ length: period }, (_, index) => iso(newest - (period - 1 - index) * DAY).slice(0, 10));
  const clusters = [...new Set(state.waste.map(({ cluster }) => cluster))].sort();
  const recent = state.waste.filter(
    ({ day, seconds, cluster }) =>
      day >= days[0] && day <= days[period - 1] && seconds > 0 && cluster === (param("cluster") || cluster),
  );
  const resources = [...new Set(recent.map((row) => row.resource))].sort(byWorth);
  const resource = param("resource") || resources[0];
  const rows = recent.filter((row) => row.resource === resource);
  const none = emptyState("No waste recorded", `No leak or churn that was seen cost anything since ${days[0]}.`);
  return [
    h("h1", { class: "unseen" }, "Waste"),
    h(
      "div",
      { class: "filters" },
      chooser(
        "period",
        "days",
        PERIODS.map((count) => [String(count), `Last ${count} days`]),
        String(period),
      ),
      chooser(
        "group by",
        "by",
        DIMENSIONS.map((name) => [name, `By ${name}`]),
        by,
      ),
      resource &&
        chooser(
          "resource",
          "resource",
          resources.map((name) => [name]),
          resource,
        ),
      chooser("cluster", "cluster", [["", "All clusters"], ...clusters.map((name) => [name])]),
    ),
    h("div", { class: "stack" }, rows.length ? wasteCards(rows, days, by) : h("div", { class: "card" }, none)),
  ];
}
