// The list of findings, with its tiles, filters and orders.

import { h } from "./dom.js";
import {
  amounts,
  chiefAmount,
  counted,
  figure,
  gpus,
  hundredths,
  instant,
  qualified,
  resourceTime,
  spoken,
  stamp,
  total,
} from "./format.js";
import { clusterChooser, clusterTag } from "./links.js";
import { blindTo, clockOf, inChosenCluster } from "./sight.js";
import { currentParams, href, param } from "./state.js";
import { badge, chooser, emptyState, filterChips, findingBadge, paged, searchTest, viewTitle } from "./widgets.js";

const FINDINGS_PER_PAGE = 50;

/** Each filter's parameter, the text for not using it, and the field it tests. */
const FILTERS = /** @type {const} */ ([
  ["namespace", "All namespaces", "namespace"],
  ["queue", "All queues", "clusterQueue"],
  ["kind", "Any kind", "kind"],
  ["cause", "Any cause", "cause"],
  ["state", "Any state", "state"],
  ["severity", "Any severity", "severity"],
]);

/** The report has the worst first, and ties keep that order. @type {[string, string, (a: Finding, b: Finding) => number][]} */
const FINDING_ORDERS = [
  ["", "Worst first", (a, b) => stateRank(a) - stateRank(b)],
  [
    "cost",
    "Costliest first",
    ({ wastedSeconds: a }, { wastedSeconds: b }) => gpus(b) - gpus(a) || (b.cpu ?? 0) - (a.cpu ?? 0),
  ],
  ["newest", "Newest first", (a, b) => Date.parse(b.since) - Date.parse(a.since)],
];

/** @param {Finding} finding */
export function stateRank({ state }) {
  return ["firing", "pending", "resolved"].indexOf(state);
}

/** How long a finding has lasted, by the cluster's clock. @param {Finding} finding */
export function lasted({ cluster, since, resolvedAt }) {
  return spoken((resolvedAt ? instant(resolvedAt) : clockOf(cluster)) - instant(since));
}

/** All that a search for a finding looks at. @param {Finding} finding */
export function findingText({
  id,
  kind,
  cause,
  cluster,
  owner,
  namespace,
  clusterQueue,
  actor,
  submitter,
  summary,
  workloads,
  evidence,
}) {
  const names = [
    `${owner.kind}/${owner.name}`,
    qualified(namespace, owner.name),
    workloads,
    evidence.map(({ object }) => object),
  ];
  return [id, `${kind}/${cause}`, cluster, clusterQueue, actor, submitter, summary, names].join(" ");
}

/** @param {Finding[]} findings @param {string[]} skipped the filters not to apply */
function filtered(findings, ...skipped) {
  const active = FILTERS.filter(([name]) => param(name) && !skipped.includes(name));
  const found = searchTest(param("q"));
  return findings.filter(
    (finding) =>
      inChosenCluster(finding) &&
      active.every(([name, , field]) => finding[field] === param(name)) &&
      found(() => findingText(finding)),
  );
}

/** A figure that a blind spot may have made too low is marked with a plus, and a zero becomes a question mark. @param {number} value @param {string} label @param {string} tone @param {string} link @param {BlindSpot[]} spots */
function tile(value, label, tone, link, spots = [], say = figure) {
  const text = !spots.length ? say(value) : value ? `${say(value)}+` : "?";
  const title = spots.length > 0 && `There may be more. ${spots[0].why}`;
  return h("a", { class: `tile ${value ? tone : ""}`, href: link, title }, h("b", {}, text), label);
}

/** The tiles choose a state and a severity themselves, and follow the other filters. @param {FindingsReport} report */
function tiles({ findings, queues }) {
  const chosen = filtered(findings, "state", "severity");
  const firing = chosen.filter(({ state }) => state === "firing");
  const leaks = firing.filter(({ kind }) => kind === "quota-leak");
  const critical = firing.filter(({ severity }) => severity === "critical");
  // One Workload can wait behind several leaks, and a finding names only the first few of those that it blocks.
  const named = new Set(leaks.flatMap(({ cluster, blocked }) => blocked.map((name) => `${cluster} ${name}`)));
  const blocked = leaks.reduce((most, { blockedCount }) => Math.max(most, blockedCount), named.size);
  const blind = blindTo("quota-leak");
  const hasGpus =
    chosen.some(({ held }) => gpus(held)) || queues.some(({ held, nominal }) => gpus(held) || gpus(nominal ?? {}));
  const [unit, part] =
    hasGpus || !queues.length ? ["GPU", gpus] : ["CPU", (/** @type {Quantities} */ all) => all.cpu ?? 0];
  /** @param {Params} params */
  const link = (params) => href("", { ...currentParams(), state: "", severity: "", page: "", ...params });
  const leaking = link({ state: "firing", kind: "quota-leak" });
  const lost = total(chosen, ({ wastedSeconds }) => part(wastedSeconds)) / 3600;
  return h(
    "div",
    { class: "tiles" },
    tile(firing.length, "Firing", "warning", link({ state: "firing" })),
    tile(critical.length, "Critical", "critical", link({ state: "firing", severity: "critical" })),
    tile(
      total(leaks, ({ held }) => part(held)),
      `${unit}s leaked`,
      "critical",
      leaking,
      blind,
    ),
    tile(blocked, "Waiting behind leaks", "warning", leaking, blind),
    tile(lost, `${unit}-hours that these findings cost`, "", link({ sort: "cost" }), blind, hundredths),
  );
}

/** @param {Finding[]} findings */
function filterBar(findings) {
  const choosers = FILTERS.map(([name, any, field]) => {
    const values = [...new Set(findings.map((finding) => finding[field] ?? ""))].filter(Boolean).sort();
    return chooser(name, name, [["", any], ...values.map((value) => [value])]);
  });
  const order = chooser(
    "order",
    "sort",
    FINDING_ORDERS.map(([value, text]) => [value, text]),
  );
  return h(
    "div",
    { class: "filters" },
    clusterChooser(),
    choosers,
    filterChips("q"),
    h("span", { class: "grow" }),
    order,
  );
}

/** What is said of a finding beside its kind and cause. @param {Finding} finding */
export function findingTags({ count, confidence, ignored, explainedBy }) {
  return [
    count > 1 && badge(`×${figure(count)}`),
    confidence === "suspected" && badge("suspected"),
    ignored && badge("ignored"),
    explainedBy && badge("Kueue outage"),
  ];
}

/** @param {Finding} finding */
function findingRow(finding) {
  const { id, owner, blockedCount, resolvedAt, wastedSeconds, clusterQueue } = finding;
  const held = chiefAmount(finding.held);
  return h(
    "a",
    { class: "finding", href: href("finding", {}, id), "data-key": id },
    h("div", {}, findingBadge(finding)),
    h(
      "div",
      {},
      h(
        "div",
        { class: "headline" },
        h("strong", {}, h("span", { class: "muted" }, `${owner.kind} `), qualified(finding.namespace, owner.name)),
        h("code", {}, `${finding.kind}/${finding.cause}`),
        findingTags(finding),
        clusterTag(finding.cluster),
      ),
      h("p", {}, finding.summary),
    ),
    h(
      "div",
      { class: "aside" },
      h(
        "b",
        { class: "cost", title: amounts(wastedSeconds, resourceTime).join(", ") },
        chiefAmount(wastedSeconds, resourceTime),
      ),
      h("div", { class: "muted" }, held, clusterQueue && `${held ? " in" : "queue"} ${clusterQueue}`),
    ),
    h(
      "div",
      { class: "aside", title: `Since ${stamp(finding.since)} UTC` },
      `${resolvedAt ? "lasted" : "for"} ${lasted(finding)}`,
      resolvedAt
        ? h("div", { class: "muted" }, `ended ${stamp(resolvedAt).slice(0, 16)}`)
        : blockedCount > 0 && h("div", { class: "critical" }, `${figure(blockedCount)} blocked`),
    ),
  );
}

/** Says what having no findings means, which depends on what could be seen. @param {FindingsReport} report */
function noFindings({ input, blindSpots, queues }) {
  const health = h("a", { href: href("health") }, "Health");
  if (!input.records && !input.used && !queues.length) {
    const advice = "This says nothing about the cluster yet. Connect an audit stream or start with --watch, then see ";
    return emptyState("Nothing has been received", advice, health, ".");
  }
  if (blindSpots.some(inChosenCluster)) {
    return emptyState(
      "No findings, but not everything is visible",
      "Some causes cannot show in this input: see ",
      health,
      ".",
    );
  }
  return emptyState("No findings", `Nothing is churning, leaking or stuck in ${counted(input.records, "record")}.`);
}

/** @param {FindingsReport} report @returns {Child} */
export function findingsView(report) {
  if (!report.findings.length) return [viewTitle("Findings"), h("div", { class: "card" }, noFindings(report))];
  const ofCluster = report.findings.filter(inChosenCluster);
  const [, , order] = FINDING_ORDERS.find(([name]) => name === param("sort")) ?? FINDING_ORDERS[0];
  const { shown, pager } = paged(filtered(ofCluster).sort(order), FINDINGS_PER_PAGE);
  const none = () =>
    ofCluster.length
      ? emptyState("No finding matches", h("a", { href: href("") }, "Clear the filters"))
      : noFindings(report);
  const list = h("div", { class: "card list" }, shown.length ? shown.map(findingRow) : none());
  return [viewTitle("Findings"), filterBar(ofCluster), tiles(report), list, pager];
}
