// Draws one lane of the timeline: its name, its states, a mark for every write, and as many captions as fit.

import { svg } from "./dom.js";
import { clock, date, shortActor, spoken } from "./format.js";
import { prominence, within } from "./story.js";
import { pointer, selectMark, zoomToTimes } from "./zoom.js";

export const LANE_HEIGHT = 62;
/** The letter in the mark of each class of actor. @type {Record<string, string[]>} */
export const ACTOR_CLASSES = {
  kueue: ["K", "Kueue"],
  "garbage-collector": ["G", "garbage collector"],
  kubernetes: ["S", "Kubernetes system"],
  controller: ["C", "other controller"],
  user: ["U", "user"],
  unknown: ["?", "actor not seen"],
};

const BAR_MIDDLE = 17;
const MARK_ROOM = 17;
const CAPTION_WIDTHS = [260, 170, 110];

/**
 * Maps time to the chart's pixels.
 * @typedef {{span: Span, left: number, right: number, x: (at: number) => number}} Scale
 */

const ruler = document.createElement("canvas").getContext("2d");

/** @param {string} text @param {number} size */
export function textWidth(text, size = 11) {
  if (!ruler) return text.length * size * 0.6;
  ruler.font = `600 ${size}px Inter, system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

/** Cuts from the middle, since generated names differ at their ends. @param {string} text @param {number} room */
export function fitted(text, room, size = 11) {
  const width = textWidth(text, size);
  if (width <= room) return text;
  const half = Math.max(Math.floor((text.length * room) / width / 2) - 1, 1);
  return `${text.slice(0, half)}…${text.slice(-half)}`;
}

/** As many of a phrase's first words as fit. @param {string} phrase @param {number} room */
function opening(phrase, room) {
  const words = phrase.split(", ")[0].split(" ");
  const all = words.length;
  while (words.length > 1 && textWidth(words.join(" ")) > room) words.pop();
  return fitted(words.join(" "), room) + (words.length < all ? "…" : "");
}

/** A bar for a stretch of time, named if there is room. @param {Span} span @param {Scale} scale @param {string} name @param {string} colourClass @param {number} middle */
export function stateBar({ from, to }, scale, name, colourClass, middle, height = 18) {
  if (to < scale.span.from || from > scale.span.to) return null;
  const x = Math.max(scale.x(from), scale.left);
  const width = Math.max(Math.min(scale.x(to), scale.right) - x, 1);
  const bar = { class: `bar ${colourClass}`, x, y: middle - height / 2, width, height, rx: 3 };
  return svg("rect", bar, svg("title", {}, `${name} for ${spoken(to - from)}`));
}

/** Groups marks that would overlap, each behind the most prominent. @param {Mark[]} marks @param {Scale} scale */
function crowds(marks, scale) {
  /** @param {Mark} mark */
  const rank = (mark) => (mark.key === pointer.selected ? 9 : prominence(mark));
  /** @type {{lead: Mark, x: number, marks: Mark[]}[]} */
  const groups = [];
  for (const mark of marks.toSorted((a, b) => rank(b) - rank(a))) {
    const x = scale.x(mark.at);
    const near = groups.find((group) => Math.abs(group.x - x) < MARK_ROOM);
    if (near) near.marks.push(mark);
    else groups.push({ lead: mark, x, marks: [mark] });
  }
  return groups;
}

/** @param {Story} story @param {ReturnType<typeof crowds>[number]} crowd */
function markShape(story, { lead, x, marks }) {
  const { weight, actorClass, actor } = lead.entry;
  const selected = lead.key === pointer.selected;
  const times = marks.map(({ at }) => at);
  const apart = times.some((at) => Math.abs(at - lead.at) > 1);
  const click = () => {
    selectMark(story, lead);
    if (apart) zoomToTimes(story, times);
  };
  const lines = marks.toSorted((a, b) => a.at - b.at).slice(0, 8);
  const tip = lines.map(
    ({ at, entry }) => `${date(at)} ${clock(at)} ${entry.what} (${entry.actor ?? shortActor(entry)})`,
  );
  if (marks.length > lines.length) tip.push(`and ${marks.length - lines.length} more`);
  const shape = weight === "event" ? svg("path", { d: "M0-6 6 0 0 6-6 0Z" }) : svg("circle", { r: 7.5 });
  return svg(
    "g",
    {
      class: `mark ${weight} ${lead.cited ? "cited" : ""} ${selected ? "selected" : ""}`,
      transform: `translate(${x} ${BAR_MIDDLE})`,
      on: { click },
    },
    svg("title", {}, tip.join("\n")),
    selected && svg("circle", { class: "halo", r: 12 }),
    shape,
    weight !== "event" &&
      svg("text", { y: 3.3 }, (ACTOR_CLASSES[actor ? actorClass : "unknown"] ?? ACTOR_CLASSES.unknown)[0]),
    marks.length > 1 && svg("text", { class: "more", y: -10.5 }, marks.length > 99 ? "99+" : marks.length),
  );
}

/** What and who under each mark, in order of prominence, wherever there is room left. @param {ReturnType<typeof crowds>} groups @param {Scale} scale */
function captions(groups, scale) {
  /** @type {number[][]} */
  const taken = [];
  return groups.map(({ lead, x }) => {
    const who = fitted(shortActor(lead.entry), CAPTION_WIDTHS[1]);
    const places = CAPTION_WIDTHS.flatMap((room) => {
      const what = opening(lead.entry.what, room);
      const width = Math.max(textWidth(what), textWidth(who)) + 4;
      return [
        { what, side: 1, start: x, end: x + width },
        { what, side: -1, start: x - width, end: x },
      ];
    });
    const free = places.filter(
      ({ start, end }) =>
        start >= scale.left && end <= scale.right && taken.every(([from, to]) => end + 6 < from || start > to + 6),
    );
    // If it can, a caption stays out from under other changes' marks, which leaves room for their captions.
    const others = groups.filter((other) => other.lead !== lead && other.lead.entry.weight === "change");
    const place =
      free.find(({ start, end }) => others.every((other) => other.x < start - 6 || other.x > end + 6)) ?? free[0];
    if (!place) return null;
    const { what, side, start, end } = place;
    taken.push([start, end]);
    const text = { x: x + 4 * side, "text-anchor": side > 0 ? "start" : "end" };
    return svg(
      "g",
      { class: `caption ${lead.entry.weight} ${lead.cited ? "cited" : ""}` },
      svg("line", { x1: x, x2: x, y1: BAR_MIDDLE, y2: 54 }),
      svg("text", { ...text, y: 40 }, what),
      svg("text", { ...text, y: 53, class: "who" }, who),
    );
  });
}

/** Names a state in the widest stretch of its bar that has no mark. @param {Lane["states"][number]} stretch @param {number[]} xs @param {Scale} scale */
function stateName({ from, to, state }, xs, scale) {
  const [start, end] = [Math.max(scale.x(from), scale.left), Math.min(scale.x(to), scale.right)];
  const text = `${state} · ${spoken(to - from)}`;
  if (end - start < 60) return null;
  const edges = [start, ...xs.filter((x) => x > start && x < end).sort((a, b) => a - b), end];
  const gaps = edges.slice(1).map((x, index) => ({ middle: (x + edges[index]) / 2, width: x - edges[index] }));
  const widest = gaps.reduce((a, b) => (b.width > a.width ? b : a));
  const fits = widest.width > textWidth(text) + 20;
  return fits && svg("text", { class: "state-name", x: widest.middle, y: BAR_MIDDLE + 4 }, text);
}

/** @param {Story} story @param {Lane} lane @param {Scale} scale @param {number} top */
export function laneRow(story, lane, scale, top) {
  const groups = crowds(within(lane.marks, scale.span), scale);
  const states = lane.states.filter(({ state }) => state !== "gone");
  const xs = groups.map(({ x }) => x);
  return svg(
    "g",
    { class: `lane ${lane.role}`, transform: `translate(0 ${top})` },
    svg("line", { class: "rule", x1: 0, x2: scale.right, y1: -3, y2: -3 }),
    svg("text", { class: "lane-title", y: 21 }, fitted(lane.title, scale.left - 14, 12)),
    svg("text", { class: "who", y: 36 }, fitted(lane.name, scale.left - 8), svg("title", {}, lane.name)),
    date(story.whole.from) !== date(story.whole.to) &&
      svg("text", { class: "who began", y: 50 }, `from ${date(lane.marks[0].at)}`),
    states.map((stretch) => stateBar(stretch, scale, stretch.state, `is-${stretch.state}`, BAR_MIDDLE)),
    states.map((stretch) => stateName(stretch, xs, scale)),
    captions(groups, scale),
    groups.toReversed().map((crowd) => markShape(story, crowd)),
  );
}
