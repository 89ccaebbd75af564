// Names as links, and clusters' names in a form that fits.

import { h } from "./dom.js";
import { qualified } from "./format.js";
import { findingById, href, state } from "./state.js";
import { chooser, inline, unbroken } from "./widgets.js";

const LONG_CLUSTER_NAME = 24;

/** @type {{of: unknown[], names: string[]}} */
let knownClusters = { of: [], names: [] };

/** Every cluster, also one that has no finding or queue. */
export function clusterNames() {
  const { report, status } = state;
  if (knownClusters.of[0] !== report || knownClusters.of[1] !== status) {
    const parts = report ? [...report.findings, ...report.queues, ...report.blindSpots] : [];
    const names = [...parts.map(({ cluster }) => cluster), ...(status?.clusters ?? []).map(({ name }) => name)];
    knownClusters = { of: [report, status], names: [...new Set(names)].filter(Boolean).sort() };
  }
  return knownClusters.names;
}

/** A long name, such as an ARN, shrinks to its last part, with the other parts that tell it from its namesakes. @param {string} name */
export function shortCluster(name) {
  if (name.length <= LONG_CLUSTER_NAME) return name;
  const partsOf = (/** @type {string} */ text) => text.split(/[:/_]/);
  const parts = partsOf(name);
  const namesakes = clusterNames()
    .map(partsOf)
    .filter((other) => other.at(-1) === parts.at(-1));
  const telling = parts.filter((part, index) => namesakes.some((other) => other[index] !== part));
  return `${parts.at(-1)}${telling.length ? ` (${telling.join(" ")})` : ""}`;
}

/** A cluster's name, where there is more than one. @param {string} cluster */
export function clusterTag(cluster) {
  return clusterNames().length > 1 && h("span", { class: "muted cluster", title: cluster }, shortCluster(cluster));
}

export function clusterChooser() {
  const options = clusterNames().map((name) => [name, shortCluster(name)]);
  return (
    (options.length > 1 || state.params.get("cluster")) &&
    chooser("cluster", "cluster", [["", "All clusters"], ...options])
  );
}

/** The timeline of an owner, or of the owner of a Workload or a pod. @param {string} cluster @param {string | null} namespace @param {Owner} object */
export function timelineHref(cluster, namespace, { kind, name }) {
  return href("timeline", { cluster, namespace, kind, name });
}

/** @param {string} cluster @param {string | null} namespace @param {Owner} owner */
export function ownerLink(cluster, namespace, owner) {
  const text = `${owner.kind} ${qualified(namespace, owner.name)}`;
  return h("a", { href: timelineHref(cluster, namespace, owner) }, unbroken(text));
}

/** @param {string} cluster @param {string} workload as `namespace/name` */
export function workloadLink(cluster, workload) {
  const [namespace, name] = workload.split("/");
  return name ? h("a", { href: timelineHref(cluster, namespace, { kind: "Workload", name }) }, workload) : workload;
}

/** @param {string} cluster @param {string} queue */
export function queueLink(cluster, queue) {
  return h("a", { href: href("queues", { cluster, queue }) }, unbroken(queue));
}

/** A job as `Kind namespace/name`, a ClusterQueue, or a finding's ID. */
const NAME_IN_PROSE =
  /\b([A-Z]\w+ [a-z0-9-]+\/[a-z0-9.-]*[a-z0-9]|(?<=(?:in|of) (?:ClusterQueue|queue) )[a-z0-9.-]*[a-z0-9]|(?<=finding )[0-9a-f]{16})/;

/** @param {string} name @param {Owned} about @returns {Child} */
function linkInProse(name, { cluster, namespace: own, owner }) {
  const finding = findingById(name);
  if (finding) return h("a", { href: href("finding", {}, name) }, `${finding.kind}/${finding.cause}`);
  const [kind, namespace, job] = name.split(/[ /]/);
  if (job) return !(namespace === own && job === owner.name) && ownerLink(cluster, namespace, { kind, name: job });
  return (
    state.report?.queues.some((queue) => queue.cluster === cluster && queue.name === name) && queueLink(cluster, name)
  );
}

/** A sentence in which each name is a link, but for the owner that it is about. @param {string} text @param {Owned} about @returns {Child} */
export function withLinks(text, about) {
  return text.split(NAME_IN_PROSE).map((part, index) => (index % 2 === 1 && linkInProse(part, about)) || inline(part));
}
