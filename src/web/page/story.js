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

/** What an owner is doing, by the first of these that any lane of the role shows. */
const OWNER_STATES = [
  { role: "pod", states: ["running"], name: "running" },
  { role: "workload", states: ["admitted", "evicted"], name: "admitted" },
  { role: "workload", states: ["pending", "reserved"], name: "waiting" },
];

/** An owner's own record says only that it is not suspended or over. Its Workloads and pods say the rest. @param {Lane[]} lanes */
function refineOwnerStates(lanes) {
  const edges = OWNER_STATES.flatMap(({ role, states }, rank) =>
    lanes
      .flatMap((lane) => (lane.role === role ? lane.states.filter(({ state }) => states.includes(state)) : []))
      .flatMap(({ from, to }) => [
        { at: from, rank, step: 1 },
        { at: to, rank, step: -1 },
      ]),
  ).sort((a, b) => a.at - b.at);
  const counts = OWNER_STATES.map(() => 0);
  const phases = [{ from: Number.NEGATIVE_INFINITY, to: Number.POSITIVE_INFINITY, state: "active" }];
  for (const [index, { at, rank, step }] of edges.entries()) {
    counts[rank] += step;
    const state = OWNER_STATES[counts.findIndex((count) => count > 0)]?.name ?? "active";
    const last = phases[phases.length - 1];
    if (edges[index + 1]?.at === at || state === last.state) continue;
    last.to = at;
    phases.push({ from: at, to: Number.POSITIVE_INFINITY, state });
  }
  for (const lane of lanes.filter(({ role }) => role === "owner" || role === "child")) {
    lane.states = lane.states.flatMap((stretch) => {
      if (stretch.state !== "running") return [stretch];
      const inside = phases.filter(({ from, to }) => from < stretch.to && to > stretch.from);
      return inside.map(({ from, to, state }) => ({
        from: Math.max(from, stretch.from),
        to: Math.min(to, stretch.to),
        state,
      }));
    });
  }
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
  refineOwnerStates(ordered);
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
