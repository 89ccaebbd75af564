// The list of findings, worst first, with its filters.

import { h } from "./dom.js";
import { amounts, counted, figure, gpus, instant, qualified, spoken, stamp } from "./format.js";
import { href, param, state } from "./state.js";
import { badge, chooser, emptyState, findingBadge, paged, searchBox, searchTest } from "./widgets.js";

const FINDINGS_PER_PAGE = 50;

/** Each filter's parameter, the text for not using it, and the field it tests. */
const FILTERS = /** @type {const} */ ([
  ["state", "Any state", "state"],
  ["severity", "Any severity", "severity"],
  ["kind", "Any kind", "kind"],
  ["cause", "Any cause", "cause"],
  ["cluster", "All clusters", "cluster"],
  ["namespace", "All namespaces", "namespace"],
  ["queue", "All queues", "clusterQueue"],
]);

/** How long a finding has lasted, by the cluster's clock. @param {Finding} finding */
export function lasted({ cluster, since, resolvedAt }) {
  const now = state.status?.clusters.find(({ name }) => name === cluster)?.clock ?? state.report?.input.to;
  return spoken(instant(resolvedAt ?? now ?? since) - instant(since));
}

/** @param {FindingsReport} report */
function tiles({ findings, queues }) {
  const firing = findings.filter((finding) => finding.state === "firing");
  const critical = firing.filter((finding) => finding.severity === "critical").length;
  const leakedGpus = queues.reduce((sum, queue) => sum + gpus(queue.leaked), 0);
  const leakedCpus = queues.reduce((sum, queue) => sum + (queue.leaked.cpu ?? 0), 0);
  const waiting = queues.reduce((sum, queue) => sum + (amounts(queue.leaked).length ? queue.waitingCount : 0), 0);
  // With no queue in sight, a zero would be a guess.
  const known = (/** @type {number} */ value) => (queues.length ? value : null);
  /** @param {number | null} value @param {string} label @param {string} link @param {string} tone */
  const tile = (value, label, link, tone) =>
    h("a", { class: `tile ${value ? tone : ""}`, href: link }, h("b", {}, value === null ? "?" : figure(value)), label);
  return h(
    "div",
    { class: "tiles" },
    tile(firing.length, "Firing", href("", { state: "firing" }), "warning"),
    tile(critical, "Critical", href("", { state: "firing", severity: "critical" }), "critical"),
    tile(known(leakedGpus), "GPUs leaked", href("queues"), "critical"),
    tile(known(leakedCpus), "CPUs leaked", href("queues"), "warning"),
    tile(known(waiting), "Waiting behind leaks", href("queues"), "warning"),
  );
}

/** @param {Finding[]} findings */
function filterBar(findings) {
  const choosers = FILTERS.map(([name, any, field]) => {
    const values = [...new Set(findings.map((finding) => finding[field] ?? ""))].filter(Boolean).sort();
    const useful = name !== "cluster" || values.length > 1 || param(name);
    return useful && chooser(name, name, [["", any], ...values.map((value) => [value])]);
  });
  return h("div", { class: "filters" }, searchBox("Search owners, actors and summaries"), choosers);
}

/** @param {Finding[]} findings */
function filtered(findings) {
  const active = FILTERS.filter(([name]) => param(name)).map(([name, , field]) => ({ field, value: param(name) }));
  const found = searchTest();
  return findings.filter(
    (finding) =>
      active.every(({ field, value }) => finding[field] === value) &&
      found(() => {
        const { id, kind, cause, owner, namespace, actor, summary, workloads } = finding;
        return [id, `${kind}/${cause}`, owner.kind, qualified(namespace, owner.name), actor, summary, workloads].join(
          " ",
        );
      }),
  );
}

/** @param {Finding} finding @param {boolean} manyClusters */
function findingRow(finding, manyClusters) {
  const { id, owner, count, blockedCount } = finding;
  const where = [manyClusters && finding.cluster, finding.clusterQueue && `queue ${finding.clusterQueue}`];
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
        count > 1 && badge(`×${figure(count)}`),
        finding.confidence === "suspected" && badge("suspected"),
        finding.ignored && badge("ignored"),
        finding.explainedBy && badge("Kueue outage"),
      ),
      h("p", {}, finding.summary),
    ),
    h(
      "div",
      { class: "aside" },
      amounts(finding.held)[0],
      blockedCount > 0 && h("div", { class: "critical" }, `${figure(blockedCount)} blocked`),
    ),
    h(
      "div",
      { class: "aside", title: `Since ${stamp(finding.since)} UTC` },
      lasted(finding),
      h("div", { class: "muted clipped" }, where.filter(Boolean).join(" · ")),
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
  if (blindSpots.length) {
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
  const heading = h("h1", { class: "unseen" }, "Findings");
  if (!report.findings.length) return [heading, h("div", { class: "card" }, noFindings(report))];
  const matching = filtered(report.findings);
  const { shown, pager } = paged(matching, FINDINGS_PER_PAGE);
  const manyClusters = report.findings.some(({ cluster }) => cluster !== report.findings[0].cluster);
  const list = matching.length
    ? shown.map((finding) => findingRow(finding, manyClusters))
    : emptyState("No finding matches", h("a", { href: href("") }, "Clear the filters"));
  return [heading, tiles(report), filterBar(report.findings), h("div", { class: "card list" }, list), pager];
}
