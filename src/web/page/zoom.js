// The stretch of time that the timeline shows, which is kept in the URL, and the mark that is selected.

import { instant, iso } from "./format.js";
import { param, redraw, setParams } from "./state.js";
import { widened, within } from "./story.js";

const NARROWEST_MS = 10;

export const pointer = {
  /** The key of the selected mark. */
  selected: "",
  /** The stretch that is being dragged over. @type {Span | null} */
  drag: null,
};

/** @param {Span} span @param {Span} whole @returns {Span} */
function confined({ from, to }, whole) {
  const length = Math.min(Math.max(to - from, NARROWEST_MS), whole.to - whole.from);
  const start = Math.min(Math.max((from + to - length) / 2, whole.from), whole.to - length);
  return { from: start, to: start + length };
}

/** @param {Story} story @returns {Span} */
export function visibleSpan({ whole }) {
  const [from, to] = [instant(param("from")), instant(param("to"))];
  return from < to ? confined({ from, to }, whole) : whole;
}

/** @param {number} at */
function preciseIso(at) {
  return iso(at).replace("Z", `${String(Math.floor((at % 1) * 1000)).padStart(3, "0")}Z`);
}

/** Shows a stretch. The whole is kept out of the URL, so that it grows with the story. @param {Story} story @param {Span} span */
export function showSpan({ whole }, span) {
  const { from, to } = confined(span, whole);
  const all = to - from > whole.to - whole.from - 0.01;
  setParams(all ? { from: "", to: "", page: "" } : { from: preciseIso(from), to: preciseIso(to), page: "" });
}

/** @param {Story} story @param {number} factor below 1 to zoom in @param {number} fixed the time that stays in place */
export function zoomAround(story, factor, fixed) {
  const { from, to } = visibleSpan(story);
  const bounded = Math.max(factor, NARROWEST_MS / (to - from));
  showSpan(story, { from: fixed - (fixed - from) * bounded, to: fixed + (to - fixed) * bounded });
}

/** Zooms towards the selection, the evidence or any write, and never into an empty stretch. @param {Story} story @param {number} factor */
export function zoomBy(story, factor) {
  const span = visibleSpan(story);
  const marks = within(story.marks, span);
  const cited = marks.filter((mark) => mark.cited);
  const pool = cited.length ? cited : marks;
  const target = marks.find(({ key }) => key === pointer.selected) ?? pool[pool.length >> 1];
  const [middle, half] = [target?.at ?? (span.from + span.to) / 2, ((span.to - span.from) * factor) / 2];
  showSpan(story, { from: middle - half, to: middle + half });
}

/** @param {Story} story @param {number} share of the visible stretch to move by */
export function panBy(story, share) {
  const { from, to } = visibleSpan(story);
  showSpan(story, { from: from + (to - from) * share, to: to + (to - from) * share });
}

/** @param {Story} story @param {number[]} times */
export function zoomToTimes(story, times) {
  const from = times.reduce((a, b) => Math.min(a, b));
  const to = times.reduce((a, b) => Math.max(a, b));
  showSpan(story, to - from < 1 ? { from: from - 500, to: to + 500 } : widened({ from, to }, 0.2));
}

/** Selects a mark, and pans to it if it is out of sight. @param {Story} story @param {Mark | undefined} mark */
export function selectMark(story, mark) {
  if (!mark) return;
  pointer.selected = mark.key;
  const { from, to } = visibleSpan(story);
  if (mark.at < from || mark.at > to) panBy(story, (mark.at - from) / (to - from) - 0.5);
  redraw();
}

/** @param {Story} story @param {1 | -1} direction */
function selectNeighbour(story, direction) {
  const marks = direction > 0 ? story.marks : story.marks.toReversed();
  const current = marks.findLastIndex(({ key }) => key === pointer.selected);
  selectMark(story, current < 0 ? within(marks, visibleSpan(story))[0] : marks[current + 1]);
}

/** @param {Story} story @param {KeyboardEvent} event */
export function timelineKey(story, event) {
  /** @type {Record<string, () => void>} */
  const actions = {
    "+": () => zoomBy(story, 1 / 3),
    "=": () => zoomBy(story, 1 / 3),
    "-": () => zoomBy(story, 3),
    0: () => showSpan(story, story.whole),
    ArrowLeft: () => panBy(story, -0.2),
    ArrowRight: () => panBy(story, 0.2),
    n: () => selectNeighbour(story, 1),
    p: () => selectNeighbour(story, -1),
  };
  if (!Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  actions[event.key]();
}
