// Stacked bars by day, and the choices of period and resource that go with them.

import { h, svg } from "./dom.js";
import { ALL_GPUS, byWorth, DAY, date, figure, hundredths, isGpu } from "./format.js";
import { embedded, param, setParams, state } from "./state.js";
import { button, chooser, swatch } from "./widgets.js";

const PERIODS = ["7", "30", "90", "400"];
const FEWEST_DAYS_DRAWN = 7;

/** The daemon turns this into days, so that the page counts the same ones as the commands. */
export function period() {
  return `${PERIODS.includes(param("days")) ? param("days") : "30"}d`;
}

/** A saved report has all the days of its input, and no choice. */
export function periodChooser() {
  const options = PERIODS.map((count) => [count, `Last ${count} days`]);
  return !embedded.saved && chooser("period", "days", options, period().slice(0, -1));
}

/** @param {string | null | undefined} since the first day that the daemon counted */
export function periodText(since) {
  return since && !embedded.saved ? `since ${since.slice(0, 10)}` : "in this input";
}

/** For an empty view: the way to the longest period, which an old recording needs. */
export function longerPeriod() {
  const days = PERIODS[PERIODS.length - 1];
  return (
    !embedded.saved &&
    param("days") !== days && [" ", button(`Look back ${days} days`, () => setParams({ days }), { class: "link" })]
  );
}

/** The resource that the URL asks for, by default all accelerators, and its chooser. @param {{resource: string}[]} rows */
export function resourceChoice(rows) {
  const names = [...new Set(rows.map(({ resource }) => resource))].sort(byWorth);
  const accelerators = names.filter(isGpu);
  const options = [
    ...(accelerators.length ? [[ALL_GPUS, accelerators.length > 1 ? "All GPUs" : "GPUs"]] : []),
    ...names.filter((name) => name !== ALL_GPUS && (accelerators.length > 1 || !isGpu(name))).map((name) => [name]),
  ];
  const resource = param("resource") || (options[0]?.[0] ?? ALL_GPUS);
  return { resource, control: options.length > 0 && chooser("resource", "resource", options, resource) };
}

/** A round step that divides `most` into at most five. @param {number} most */
function roundStep(most) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  return power * ([1, 2, 5].find((factor) => power * factor * 5 >= most) ?? 10);
}

/** Every day from the first that has data to the last, and at least a week. @param {string[]} known */
function daysAround(known) {
  const times = known.map((day) => Date.parse(day));
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const length = Math.max((last - first) / DAY + 1, FEWEST_DAYS_DRAWN);
  return Array.from({ length }, (_, index) => date(last - (length - 1 - index) * DAY));
}

/**
 * A chart with its legend.
 * @param {Map<string, number[]>} stacks for each day, a value for each series
 * @param {{name: string, colour: string}[]} series @param {string} unit
 */
export function dayChart(stacks, series, unit) {
  const days = daysAround([...stacks.keys()]);
  const [left, top, bottom, width] = [56, 26, 250, state.chartWidth];
  const most = Math.max(...[...stacks.values()].map((stack) => stack.reduce((a, b) => a + b)), 1e-9);
  const step = roundStep(most);
  const lines = Math.ceil(most / step);
  const y = (/** @type {number} */ value) => bottom - (value / (step * lines)) * (bottom - top);
  const slot = (width - left) / days.length;
  const barWidth = Math.min(slot * 0.72, 72);
  const grid = Array.from({ length: lines + 1 }, (_, line) => [
    svg("line", { class: "grid", x1: left, x2: width, y1: y(line * step), y2: y(line * step) }),
    svg("text", { class: "who", x: left - 8, y: y(line * step) + 4, "text-anchor": "end" }, figure(line * step)),
  ]);
  const columns = days.map((day, index) => {
    const middle = left + (index + 0.5) * slot;
    let below = 0;
    const bars = (stacks.get(day) ?? []).map((value, rank) => {
      below += value;
      const box = { x: middle - barWidth / 2, width: barWidth, y: y(below), height: bottom - y(value) };
      const tip = `${day}, ${series[rank].name}: ${hundredths(value)} ${unit}`;
      return value > 0 && svg("rect", { class: `bar ${series[rank].colour}`, ...box }, svg("title", {}, tip));
    });
    const named = (days.length - 1 - index) % Math.ceil(64 / slot) === 0;
    return [
      bars,
      named && svg("text", { class: "tick", x: Math.min(middle, width - 18), y: bottom + 18 }, day.slice(5)),
    ];
  });
  const label = `${unit} on each day. The table below has the totals.`;
  const caption = svg("text", { class: "who", y: 10 }, `${unit} a day (UTC)`);
  const used = series.filter((_, rank) => [...stacks.values()].some((stack) => stack[rank] > 0));
  return [
    h(
      "div",
      { class: "canvas" },
      svg(
        "svg",
        { class: "plot", width, height: bottom + 26, role: "img", "aria-label": label },
        caption,
        grid,
        columns,
      ),
    ),
    h(
      "div",
      { class: "legend" },
      h(
        "div",
        {},
        used.map(({ name, colour }) => swatch(colour, name)),
      ),
    ),
  ];
}

/** One bar of coloured parts. @param {(string | number)[][]} parts each with its colour @param {number} whole the value that fills it */
export function meter(parts, whole) {
  const pieces = parts.map(
    ([colour, value]) =>
      Number(value) > 0 && h("i", { class: colour, style: `width: ${(100 * Number(value)) / whole}%` }),
  );
  return h("div", { class: "meter", "aria-hidden": "true" }, pieces);
}
