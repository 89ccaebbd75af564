// How far what the page shows can be trusted: whether it is current, and what the input cannot show.

import { h } from "./dom.js";
import { counted, instant, stamp, withStamps } from "./format.js";
import { clusterNames, shortCluster } from "./links.js";
import { embedded, href, param, state } from "./state.js";
import { inline } from "./widgets.js";

/** Audit batches may be half a minute late, and clocks differ. */
const CURRENT_WITHIN_MS = 300_000;

/** @param {Status["clusters"][number]} cluster @param {Status} status */
function isCurrent({ name, clock, catchingUp, behind }, { sources, now }) {
  const isFed = sources.some((source) => source.cluster === name && source.state === "healthy");
  return isFed && !catchingUp && !behind && clock !== null && instant(now) - instant(clock) < CURRENT_WITHIN_MS;
}

/** The state of the link to the daemon and of its data. `short` is for the tab's title. @returns {{text: string, tone: string, short?: string}} */
export function connection() {
  const { link, status, report } = state;
  const upTo = report?.input.to ? `${stamp(report.input.to).slice(0, 16)} UTC` : "";
  if (link === "saved") return { text: `Saved report${upTo && ` as of ${upTo}`}`, tone: "pending" };
  if (link === "down") return { text: "Disconnected", tone: "critical", short: "disconnected" };
  if (link === "locked") return { text: "Locked", tone: "warning", short: "locked" };
  if (!status) return { text: "Connecting", tone: "pending" };
  if (!upTo) return { text: "No data yet", tone: "warning", short: "no data" };
  const old = status.clusters.filter((cluster) => !isCurrent(cluster, status)).length;
  if (!old) return { text: "Live", tone: "resolved" };
  const all = status.clusters.length;
  const text = old < all ? `${old} of ${counted(all, "cluster")} not current` : `Not current: as of ${upTo}`;
  return { text, tone: "warning", short: "not current" };
}

/** What is wrong with the monitor itself, as short phrases. */
export function concerns() {
  const { sources = [], receivers = [], clusters = [], apiServers = [], store } = state.status ?? {};
  /** @param {string} cluster */
  const of = (cluster) => (cluster && clusters.length > 1 ? ` of ${shortCluster(cluster)}` : "");
  return [
    ...sources
      .filter((each) => !isSound(each))
      .map((each) => `the ${each.source} source${of(each.cluster)} is ${each.state}`),
    ...clusters.filter((each) => each.catchingUp).map((each) => `cluster ${shortCluster(each.name)} is catching up`),
    ...clusters.filter((each) => each.behind).map((each) => `cluster ${shortCluster(each.name)} is behind`),
    ...apiServers.filter((each) => each.silent).map((each) => `API server ${each.lease}${of(each.cluster)} is silent`),
    ...receivers.filter(receiverTrouble).map((each) => `the receiver ${each.name} is ${receiverTrouble(each)}`),
    ...(store?.error ? ["the store is failing"] : []),
  ];
}

/** @param {Status["sources"][number]} source */
export function isSound(source) {
  return source.state === "healthy" || source.state === "finished";
}

/** The daemon alerts on a receiver only after minutes, but the page says so from the first failure. @param {Status["receivers"][number]} receiver */
export function receiverTrouble({ failing, lastError, behind }) {
  return failing || lastError ? "failing" : behind ? "behind" : "";
}

/** The blind spots of the chosen clusters that may hide a finding of these kinds. @param {string[]} kinds */
export function blindTo(...kinds) {
  const names = Object.keys(embedded.runbook).map((name) => name.split("/"));
  const causes = new Set(names.filter(([kind]) => kinds.includes(kind)).map(([, cause]) => cause));
  return (state.report?.blindSpots ?? []).filter(
    (spot) => (!spot.cluster || inChosenCluster(spot)) && spot.causes.some((cause) => causes.has(cause)),
  );
}

/** @param {{cluster: string}} item */
export function inChosenCluster({ cluster }) {
  return cluster === (param("cluster") || cluster);
}

/** Says what a view may lack, and why. @param {string} lead @param {BlindSpot[]} spots */
export function blindNote(lead, spots) {
  const reasons = spots
    .slice(0, 2)
    .map(({ cluster, why }) => [
      clusterNames().length > 1 && cluster && `In ${shortCluster(cluster)}: `,
      inline(withStamps(why)),
      " ",
    ]);
  const details = h(
    "a",
    { href: href("health") },
    spots.length > 2 ? `All ${spots.length} reasons` : "How to fix that",
  );
  return spots.length > 0 && h("p", { class: "note" }, h("b", {}, lead), " ", reasons, details);
}

/** The time in a cluster, by its own clock. @param {string} cluster */
export function clockOf(cluster) {
  const time = state.status?.clusters.find(({ name }) => name === cluster)?.clock ?? state.report?.input.to;
  return time ? instant(time) : 0;
}
