// What sits beside the timeline: one finding's facts, evidence, remedy and runbook.

import { h } from "./dom.js";
import { lasted } from "./findings.js";
import { amounts, clock, figure, instant, qualified, resourceTime, stamp } from "./format.js";
import { embedded, findingById, href } from "./state.js";
import { badge, command, findingBadge, inline, someOf, unbroken } from "./widgets.js";

const MOST_NAMES = 5;

/** @param {string} id */
function findingLink(id) {
  const other = findingById(id);
  const text = other && `${other.kind}/${other.cause} on ${qualified(other.namespace, other.owner.name)}`;
  return other && h("div", {}, h("a", { href: href("finding", {}, id) }, text));
}

/** @param {Finding} finding */
function facts(finding) {
  const { knownIssue, blocked, blockedCount, related, clusterQueue, cluster, preemptors, ignored } = finding;
  const otherOwners = related.filter((id) => findingById(id)?.owner.name !== finding.owner.name);
  const wasted = amounts(finding.wastedSeconds, resourceTime);
  const issueLink = knownIssue?.url.startsWith("https://") && knownIssue.url;
  /** @type {[string, Child][]} */
  const rows = [
    ["Actor", finding.actor && h("code", { class: "actor" }, finding.actor)],
    ["Reason", finding.reason?.text],
    ["Submitter", finding.submitter && h("code", { class: "actor" }, finding.submitter)],
    ["Preempted by", preemptors.length > 0 && someOf(preemptors, preemptors.length, MOST_NAMES)],
    ["Ignored", ignored && `by alerts.ignore[${ignored.rule}]${ignored.until ? ` until ${stamp(ignored.until)}` : ""}`],
    ["Since", `${stamp(finding.since)} (${lasted(finding)})`],
    ["Resolved", finding.resolvedAt && stamp(finding.resolvedAt)],
    ["Queue", clusterQueue && h("a", { href: href("queues", { cluster, q: clusterQueue }) }, clusterQueue)],
    ["Flavor", finding.flavors.join(", ")],
    ["Quota", amounts(finding.held).join(", ")],
    ["Wasted", wasted.length > 0 && someOf(wasted, wasted.length, MOST_NAMES)],
    ["Blocks", blocked.length > 0 && someOf(blocked, blockedCount, MOST_NAMES)],
    ["Caused by", finding.explainedBy && findingLink(finding.explainedBy)],
    ["Related", otherOwners.length > 0 && otherOwners.slice(0, MOST_NAMES).map(findingLink)],
    [
      "Known bug",
      knownIssue && [
        h("a", { href: issueLink, rel: "noreferrer", target: "_blank" }, knownIssue.title),
        knownIssue.fixedIn && ` (fixed in ${knownIssue.fixedIn})`,
      ],
    ],
  ];
  return h(
    "dl",
    {},
    rows.map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** @param {Evidence} evidence @param {number} index @param {(evidence: Evidence) => void} reveal */
function evidenceItem(evidence, index, reveal) {
  const { time, object, what, actor } = evidence;
  return h(
    "button",
    { type: "button", class: "cite", "data-key": `evidence ${index}`, on: { click: () => reveal(evidence) } },
    h("time", { title: time }, clock(instant(time))),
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

/** Each command has its own button, since the check comes before the action. @param {string} remedy */
function remedySteps(remedy) {
  const steps = remedy.match(/(?:^# .*\n?)+|^.+/gm) ?? [];
  return steps.map((step) => (step.startsWith("# ") ? h("p", {}, inline(step.replace(/^# /gm, ""))) : command(step)));
}

/** Paragraphs and `-` lists. @param {string} markdown */
function runbookText(markdown) {
  return markdown.split(/\n\s*\n/).map((block) => {
    const [lead, ...items] = block.split(/^- /m).map((text) => text.replaceAll("\n", " "));
    return [
      lead.trim() && h("p", {}, inline(lead)),
      items.length > 0 &&
        h(
          "ul",
          {},
          items.map((item) => h("li", {}, inline(item))),
        ),
    ];
  });
}

/** @param {Finding} finding @param {(evidence: Evidence) => void} reveal shows a piece of evidence on the timeline */
export function findingDetail(finding, reveal) {
  const runbook = embedded.runbook[`${finding.kind}/${finding.cause}`];
  const evidence = finding.evidence.map((each, index) => evidenceItem(each, index, reveal));
  /** @param {string} title @param {Child} content */
  const part = (title, content) => h("section", { class: title.toLowerCase() }, h("h3", {}, title), content);
  return h(
    "aside",
    { class: "card detail", "aria-label": "Finding" },
    h(
      "section",
      {},
      h(
        "h2",
        { class: "headline" },
        findingBadge(finding),
        `${finding.kind}/${finding.cause}`,
        finding.count > 1 && badge(`×${figure(finding.count)}`),
        finding.confidence === "suspected" && badge("suspected"),
        finding.ignored && badge("ignored"),
      ),
      h("p", { class: "summary" }, unbroken(finding.summary)),
      facts(finding),
    ),
    finding.remedy && part("Remedy", remedySteps(finding.remedy)),
    evidence.length > 0 && part("Evidence", evidence),
    runbook && part("Runbook", runbookText(runbook)),
  );
}
