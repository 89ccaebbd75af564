// Turns a timeline's entries into lanes, states and marks.

import { instant } from "./format.js";

export const ROLES = /** @type {const} */ (["owner", "child", "workload", "pod"]);

/** @param {Evidence} evidence @param {Mark[]} marks */
export function markOf({ time, object, auditID }, marks) {
  const same = marks.filter(({ entry }) => (auditID && entry.auditID === auditID) || entry.time === time);
  return same.find(({ entry }) => `${entry.kind}/${entry.name}` === object) ?? same[0];
}

/** @param {Span} span @param {number} share of its length to add at each end @returns {Span} */
export function widened({ from, to }, share) {
  const margin = Math.max((to - from) * share, 5);
  return { from: from - margin, to: to + margin };
}

/** @param {Lane} lane @param {Mark} mark @param {number} until */
function enterState({ states }, { entry, at }, until) {
  const last = states.at(-1);
  const next = entry.state ?? last?.state ?? "unknown";
  if (next === last?.state) return;
  if (last) last.to = at;
  states.push({ from: at, to: until, state: next });
}

/** Numbers the lanes that share a name, which are its incarnations. @param {Lane[]} lanes */
function numberIncarnations(lanes) {
  /** @type {Map<string, Lane[]>} */
  const byName = new Map();
  for (const lane of lanes) {
    const name = `${lane.title}/${lane.name}`;
    const same = byName.get(name) ?? [];
    same.push(lane);
    byName.set(name, same);
  }
  for (const same of byName.values()) {
    if (same.length > 1) for (const [index, lane] of same.entries()) lane.title += ` #${index + 1}`;
  }
}

/** @param {Timeline | null} timeline @param {Finding[]} findings @param {Finding | undefined} chosen @returns {Story} */
export function buildStory(timeline, findings, chosen) {
  const entries = timeline?.entries ?? [];
  const times = [entries.at(0)?.time, entries.at(-1)?.time, timeline?.until];
  times.push(...findings.flatMap(({ since, firedAt, resolvedAt }) => [since, firedAt, resolvedAt]));
  const instants = times.flatMap((time) => (time ? [instant(time)] : []));
  const until = Math.max(...instants);
  /** @type {Map<number, Lane>} */
  const lanes = new Map();
  /** @type {Map<Lane, Mark>} */
  const changes = new Map();
  const marks = entries.map((entry) => {
    const lane = lanes.get(entry.lane) ?? {
      role: entry.role,
      title: entry.kind,
      name: entry.name,
      marks: [],
      states: [],
    };
    lanes.set(entry.lane, lane);
    const key = `${entry.lane} ${entry.time} ${entry.what}`;
    const mark = { entry, at: instant(entry.time), lane, key, cited: false, previous: changes.get(lane) };
    if (entry.weight === "change") changes.set(lane, mark);
    lane.marks.push(mark);
    enterState(lane, mark, until);
    return mark;
  });
  for (const evidence of chosen?.evidence ?? []) {
    const mark = markOf(evidence, marks);
    if (mark) mark.cited = true;
  }
  const ordered = ROLES.flatMap((role) => [...lanes.values()].filter((lane) => lane.role === role));
  numberIncarnations(ordered);
  // An owner that is long gone would otherwise be a sliver at the left edge.
  const over = ordered.every(({ states }) => states.at(-1)?.state === "gone") && findings.every((f) => f.resolvedAt);
  const ends = [marks.at(-1)?.at ?? 0, ...findings.map(({ since, resolvedAt }) => instant(resolvedAt ?? since))];
  const whole = widened({ from: Math.min(...instants), to: over ? Math.max(...ends) : until }, 0.03);
  return { lanes: ordered, marks, findings, until, whole };
}

/** How much a mark deserves a place when there is not room for all. @param {Mark} mark */
export function prominence({ entry, cited, previous }) {
  const turns =
    previous && entry.weight === "change" && entry.state && entry.state !== (previous.entry.state ?? entry.state);
  const ends = entry.state === "gone" || entry.state === "deleting" || entry.state === "evicted";
  return ["routine", "event", "change"].indexOf(entry.weight) + (turns ? 0.5 : 0) + (ends ? 1 : 0) + (cited ? 4 : 0);
}

/** @param {Mark[]} marks @param {Span} span */
export function within(marks, { from, to }) {
  return marks.filter(({ at }) => at >= from && at <= to);
}
