// Unfinished Workloads: the view that lists them all, and the cells that the queues' lists share with it.

import { ask } from "./data.js";
import { h } from "./dom.js";
import { amount, amounts, chiefAmount, figure, instant, qualified, spoken, stamp } from "./format.js";
import { clusterChooser, clusterTag, ownerLink, queueLink, timelineHref, workloadLink } from "./links.js";
import { blindNote, blindTo, clockOf, inChosenCluster } from "./sight.js";
import { currentParams, findingById, href, param } from "./state.js";
import {
  badge,
  chooser,
  emptyState,
  filterChips,
  pageNumber,
  pagerOf,
  table,
  tone,
  viewTitle,
  whenLoaded,
} from "./widgets.js";

const WORKLOADS_PER_PAGE = 50;
/** The most rows that the route gives at once. */
const MOST_WORKLOADS = 10_000;

export const HOLDING_STATES = "running,admitted,reserved,evicted";

/** @type {Record<string, string>} */
export const WAIT_REASONS = {
  quota: "Too little quota is free",
  order: "Another Workload comes first",
  preempting: "Its victims still hold their quota",
  topology: "The nodes cannot hold it",
  "too-big": "It is larger than its queue can ever give",
  "no-flavor": "No flavor suits it",
  "no-queue": "Its queue does not exist",
  "queue-inactive": "Its queue is inactive",
  namespace: "Its queue does not take this namespace",
  invalid: "Kueue refuses its requests",
  gated: "An admission gate holds it",
  "back-off": "It waits to be requeued",
  "pods-missing": "Its group lacks pods",
  "on-hold": "It is on hold",
  deactivated: "It is deactivated",
  blocked: "Another job is not ready yet",
  unknown: "The reason cannot be seen",
};

const WORKLOAD_ORDERS = [
  ["gpus", "Most GPUs first"],
  ["age", "Oldest first"],
  ["position", "In queue order"],
  ["priority", "By priority"],
  ["evictions", "Most evicted first"],
  ["name", "By name"],
];

/** @param {WorkloadRow} row */
export function workloadName({ cluster, namespace, name, owner }) {
  const shown = owner ?? { kind: "Workload", name };
  const link = h(
    "a",
    { href: timelineHref(cluster, namespace, shown), title: `Workload ${name}` },
    qualified(namespace, shown.name),
  );
  return [h("span", { class: "muted" }, `${shown.kind} `), link];
}

/** @param {{state: string}} row */
export function workloadBadge({ state }) {
  return badge(state, { running: "resolved", waiting: "warning", evicted: "critical", admitted: "accent" }[state]);
}

/** @param {WorkloadRow} row */
export function workloadAge({ cluster, since }) {
  return since && h("span", { title: `Since ${stamp(since)} UTC` }, spoken(clockOf(cluster) - instant(since)));
}

/** What it holds, or else what it asks for. @param {WorkloadRow} row */
export function workloadSize({ held, requests, flavors }) {
  const quantities = amounts(held).length ? held : requests;
  const flavor = flavors.length > 0 && h("span", { class: "muted" }, ` ${flavors.join(", ")}`);
  return h("span", { class: "whole", title: amounts(quantities).join(", ") }, chiefAmount(quantities), flavor);
}

/** @param {WorkloadRow} row */
function podsText({ pods, pendingCheck }) {
  if (pendingCheck) return `Waits for the admission check ${pendingCheck}`;
  if (!pods) return "Its pods cannot be seen";
  const others = /** @type {const} */ (["pending", "failing", "gated", "stopping"]).filter((name) => pods[name]);
  return [`${pods.running} of ${pods.wanted} pods running`, ...others.map((name) => `${pods[name]} ${name}`)].join(
    ", ",
  );
}

/** @param {WorkloadRow} row */
export function preemptorLink({ cluster, preemptedBy }) {
  if (!preemptedBy?.workload) return null;
  const { workload, owner } = preemptedBy;
  return h(
    "span",
    { class: "preemptor" },
    owner ? ownerLink(cluster, workload.split("/")[0], owner) : workloadLink(cluster, workload),
  );
}

/** Why it waits, or how its pods are; who preempted it; and its findings. @param {WorkloadRow} row @returns {Child} */
export function workloadDetail(row) {
  const { wait } = row;
  const short = wait?.short.slice(0, 2).map((each) => `${amount(each.resource, each.amount)} of ${each.flavor}`) ?? [];
  const by = preemptorLink(row);
  const findings = row.findings.flatMap((id) => findingById(id) ?? []);
  return [
    wait ? (WAIT_REASONS[wait.reason] ?? wait.reason) : podsText(row),
    short.length > 0 && h("span", { class: "muted" }, ` (short: ${short.join(", ")})`),
    wait && by && [". Preempted by ", by],
    findings.map((each) => [
      " ",
      h("a", { class: `badge ${tone(each)}`, href: href("finding", {}, each.id) }, each.cause),
    ]),
  ];
}

/** @param {WorkloadList} list @param {number} page */
function workloadTable({ workloads, total }, page) {
  const shown = Math.min(page, Math.ceil(workloads.length / WORKLOADS_PER_PAGE));
  const rows = workloads
    .slice((shown - 1) * WORKLOADS_PER_PAGE)
    .map((row) => [
      [workloadName(row), " ", !param("cluster") && clusterTag(row.cluster)],
      h("span", { class: "whole" }, row.clusterQueue ? queueLink(row.cluster, row.clusterQueue) : row.localQueue),
      workloadBadge(row),
      workloadAge(row),
      workloadSize(row),
      workloadDetail(row),
      row.wait?.position,
      row.priority,
      row.evictions || "",
    ]);
  const headings = ["Owner", "Queue", "State", ">For", "Size", "Detail", ">Place", ">Priority", ">Evictions"];
  const title = h("h2", {}, `${figure(total)} unfinished ${total === 1 ? "Workload" : "Workloads"}`);
  const pager = pagerOf(shown, WORKLOADS_PER_PAGE, total, MOST_WORKLOADS);
  return h("section", { class: "card workloads" }, title, table(headings, rows), pager);
}

/** @param {FindingsReport} report @returns {Child} */
export function workloadsView({ queues }) {
  const filters = currentParams("cluster", "namespace", "queue", "state", "reason");
  const page = Math.min(pageNumber(), MOST_WORKLOADS / WORKLOADS_PER_PAGE);
  const sort = param("sort") || "gpus";
  const asked = ask("workloads", { ...filters, q: param("q"), sort, limit: String(page * WORKLOADS_PER_PAGE) });
  const own = queues.filter(inChosenCluster);
  const namespaces = [
    ...own.flatMap((queue) => queue.namespaces ?? []),
    ...(asked.value?.workloads ?? []).map((row) => row.namespace),
  ];
  const options = (/** @type {string[]} */ names) => [...new Set(names)].sort().map((name) => [name]);
  const blind = blindTo("quota-leak");
  const isFiltered = ["namespace", "queue", "state", "reason", "q"].some(param);
  const none = isFiltered
    ? emptyState("No Workload matches", h("a", { href: href("workloads") }, "Clear the filters"))
    : emptyState(blind.length ? "No unfinished Workload can be seen" : "No Workload is unfinished");
  return [
    viewTitle("Workloads"),
    h(
      "div",
      { class: "filters" },
      clusterChooser(),
      chooser("namespace", "namespace", [["", "All namespaces"], ...options(namespaces)]),
      chooser("queue", "queue", [["", "All queues"], ...options(own.map(({ name }) => name))]),
      chooser("state", "state", [
        ["", "Any state"],
        ["waiting"],
        [HOLDING_STATES, "holding quota"],
        ...HOLDING_STATES.split(",").map((name) => [name]),
      ]),
      chooser("wait reason", "reason", [["", "Any wait reason"], ...Object.keys(WAIT_REASONS).map((name) => [name])]),
      filterChips("q"),
      h("span", { class: "grow" }),
      chooser("order", "sort", WORKLOAD_ORDERS, sort),
    ),
    h(
      "div",
      { class: "stack" },
      whenLoaded(asked, (list) =>
        list.workloads.length ? workloadTable(list, page) : h("div", { class: "card" }, none),
      ),
      blindNote("Workloads may be missing.", blind),
    ),
  ];
}
