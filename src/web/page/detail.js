// What sits beside the timeline: one finding's facts, evidence, remedy and runbook.

import { h } from "./dom.js";
import { findingTags, lasted } from "./findings.js";
import { amounts, clock, date, instant, qualified, resourceTime, stamp } from "./format.js";
import { queueLink, withLinks, workloadLink } from "./links.js";
import { runbookText } from "./runbook.js";
import { embedded, findingById, href } from "./state.js";
import { badge, command, factList, findingBadge, inline, someOf } from "./widgets.js";

/** @param {string} id */
function findingLink(id) {
  const other = findingById(id);
  const text = other && `${other.kind}/${other.cause} on ${qualified(other.namespace, other.owner.name)}`;
  return other && h("a", { href: href("finding", {}, id) }, text);
}

/** Links to the first Workloads that wait behind a leak, and to the rest. @param {Finding} finding */
function blockedLinks({ cluster, clusterQueue, blocked, blockedCount }) {
  const all = h("a", { href: href("queues", { cluster, queue: clusterQueue }) }, "See the queue");
  return [
    someOf(
      blocked.map((name) => workloadLink(cluster, name)),
      blockedCount,
    ),
    blockedCount > 5 && all,
  ];
}

/** @param {Finding} finding */
function facts(finding) {
  const { knownIssue, blocked, related, clusterQueue, cluster, preemptors, ignored } = finding;
  const otherOwners = related.filter((id) => (findingById(id) ?? finding).owner.name !== finding.owner.name);
  const wasted = amounts(finding.wastedSeconds, resourceTime);
  const issueLink = knownIssue?.url.startsWith("https://") && knownIssue.url;
  /** @type {[string, Child][]} */
  const rows = [
    ["Actor", finding.actor && h("code", { class: "actor" }, finding.actor)],
    ["Reason", finding.reason?.text],
    ["Submitter", finding.submitter && h("code", { class: "actor" }, finding.submitter)],
    ["Preempted by", preemptors.length > 0 && someOf(preemptors.map((name) => withLinks(name, finding)))],
    ["Ignored", ignored && `by alerts.ignore[${ignored.rule}]${ignored.until ? ` until ${stamp(ignored.until)}` : ""}`],
    ["Since", `${stamp(finding.since)} (${lasted(finding)})`],
    ["Resolved", finding.resolvedAt && stamp(finding.resolvedAt)],
    ["Queue", clusterQueue && queueLink(cluster, clusterQueue)],
    ["Flavor", finding.flavors.join(", ")],
    ["Quota", amounts(finding.held).join(", ")],
    ["Cost", wasted.length > 0 && someOf(wasted)],
    [finding.resolvedAt ? "Blocked" : "Blocks", blocked.length > 0 && blockedLinks(finding)],
    ["Caused by", finding.explainedBy && findingLink(finding.explainedBy)],
    ["Related", otherOwners.length > 0 && someOf(otherOwners.map(findingLink))],
    [
      "Known bug",
      knownIssue && [
        h("a", { href: issueLink, rel: "noreferrer", target: "_blank" }, knownIssue.title),
        knownIssue.fixedIn && ` (fixed in ${knownIssue.fixedIn})`,
      ],
    ],
  ];
  return factList(rows);
}

/** @param {Evidence} evidence @param {number} index @param {boolean} dated @param {(evidence: Evidence) => void} reveal */
function evidenceItem(evidence, index, dated, reveal) {
  const { time, object, what, actor } = evidence;
  return h(
    "button",
    { type: "button", class: "cite", "data-key": `evidence ${index}`, on: { click: () => reveal(evidence) } },
    h(
      "time",
      { title: time },
      clock(instant(time)),
      dated && h("span", { class: "muted clipped" }, date(instant(time))),
    ),
    h(
      "span",
      {},
      h("b", { class: "what" }, what),
      h(
        "span",
        { class: "muted clipped", title: `${actor ?? ""} ${object}` },
        actor && `${actor.split(":").pop()} · `,
        object,
      ),
    ),
  );
}

/** Each command has its own button. An action stands apart from the checks, with all that it destroys. @param {Step} step */
function remedyStep({ kind, purpose, command: text, destroys }) {
  const isAction = kind === "action";
  return h(
    "div",
    { class: `step ${kind}` },
    h("p", {}, isAction && [badge("action", "warning"), " "], inline(purpose)),
    isAction &&
      text &&
      h("p", { class: destroys ? "critical" : "muted" }, inline(`It destroys ${destroys ?? "nothing"}.`)),
    text && command(text),
  );
}

/** @param {Finding} finding @param {(evidence: Evidence) => void} reveal shows a piece of evidence on the timeline */
export function findingDetail(finding, reveal) {
  const runbook = embedded.runbook[`${finding.kind}/${finding.cause}`];
  const dated = finding.evidence.some(({ time }) => time.slice(0, 10) !== finding.since.slice(0, 10));
  const evidence = finding.evidence.map((each, index) => evidenceItem(each, index, dated, reveal));
  /** @param {string} title @param {Child} content */
  const part = (title, content) => h("section", { class: title.toLowerCase() }, h("h3", {}, title), content);
  return h(
    "aside",
    { class: "card detail", "aria-label": "Finding" },
    h(
      "section",
      {},
      h("h2", { class: "headline" }, findingBadge(finding), `${finding.kind}/${finding.cause}`, findingTags(finding)),
      h("p", { class: "summary" }, withLinks(finding.summary, finding)),
      facts(finding),
    ),
    finding.steps.length > 0 && part("Remedy", finding.steps.map(remedyStep)),
    evidence.length > 0 && part("Evidence", evidence),
    runbook && part("Runbook", runbookText(runbook)),
  );
}
