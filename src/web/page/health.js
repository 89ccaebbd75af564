// How far the findings can be trusted: blind spots, sources, receivers and the store.

import { h } from "./dom.js";
import { figure, spoken, stamp, withStamps } from "./format.js";
import { clusterTag } from "./links.js";
import { causeNames } from "./runbook.js";
import { isSound, receiverTrouble } from "./sight.js";
import { embedded, href, state } from "./state.js";
import { badge, card, inline, table, viewTitle } from "./widgets.js";

/** @param {string[]} causes */
function causeLinks(causes) {
  const names = causes.flatMap(causeNames);
  if (names.length === Object.keys(embedded.runbook).filter((name) => name.includes("/")).length) return "every cause";
  return names
    .sort()
    .map((name) => h("a", { class: "badge accent", href: href("runbook", {}, name.split("/")[1]) }, name));
}

/** @param {FindingsReport} report */
function blindSpotsCard({ blindSpots, input }) {
  const seen = input.records > 0 || input.used > 0;
  const items = blindSpots.map(({ cluster, causes, why, fix }) =>
    h(
      "div",
      { class: "blind-spot" },
      h("p", {}, h("b", {}, inline(withStamps(why))), " ", cluster && clusterTag(cluster)),
      h("p", {}, h("span", { class: "muted" }, "Fix: "), inline(fix)),
      causes.length > 0 &&
        h("div", { class: "headline" }, h("span", { class: "muted" }, "May miss:"), causeLinks(causes)),
    ),
  );
  const none = seen ? "None: this input can show every cause." : "Nothing has been received, so no cause can show.";
  return card("Blind spots", items.length ? items : h("p", { class: "muted" }, none));
}

/** @param {Status} status */
function daemonCards({ sources, receivers, clusters, store, release }) {
  const sourceRows = sources.map((source) => [
    source.source,
    source.cluster,
    [badge(source.state, isSound(source) ? "resolved" : "critical"), " ", source.detail],
    stamp(source.lastRecordAt),
    source.lagSeconds === null ? "" : spoken(source.lagSeconds * 1000),
    figure(source.records),
    figure(source.unreadable),
  ]);
  const receiverRows = receivers.map((receiver) => [
    receiver.name,
    [
      badge(receiverTrouble(receiver) || "healthy", receiverTrouble(receiver) ? "critical" : "resolved"),
      " ",
      receiver.lastError,
    ],
    ...[receiver.pending, receiver.delivered, receiver.failed, receiver.dropped].map(figure),
  ]);
  const clusterRows = clusters.map(({ name, clock, catchingUp, behind, objects }) => [
    [name, " ", catchingUp && badge("catching up", "warning"), behind && badge("behind", "critical")],
    stamp(clock),
    figure(objects),
  ]);
  /** @param {string[]} headings @param {Child[][]} rows @param {string} none */
  const listed = (headings, rows, none) => (rows.length ? table(headings, rows) : h("p", { class: "muted" }, none));
  const kept = store.durable
    ? `keeps ${figure(store.sizeBytes / 2 ** 20)} MiB of state on disk.`
    : "keeps its state in memory, so a restart forgets it. Start it with `--state-dir` to keep it.";
  return [
    card(
      "Sources",
      listed(
        ["Source", "Cluster", "State", "Last record (UTC)", ">Lag", ">Records", ">Unreadable"],
        sourceRows,
        "No source has sent anything.",
      ),
    ),
    card(
      "Receivers",
      listed(
        ["Receiver", "State", ">Pending", ">Delivered", ">Failed", ">Dropped"],
        receiverRows,
        "None is configured, so findings alert nobody.",
      ),
    ),
    card("Clusters", listed(["Cluster", "Clock (UTC)", ">Objects"], clusterRows, "None yet.")),
    card(
      "Store",
      h("p", {}, inline(`kueuewatch ${release} ${kept}`)),
      store.error && h("p", { class: "critical" }, store.error),
    ),
  ];
}

/** @param {FindingsReport["input"]} input */
function inputCard({ records, used, duplicates, unreadable, from, to, snapshots }) {
  const row = [stamp(from), stamp(to), ...[records, used, duplicates, unreadable].map(figure)];
  return card(
    "Input",
    table(["From (UTC)", "To (UTC)", ">Records", ">Used", ">Duplicates", ">Unreadable"], [row]),
    snapshots.map(({ path, time, timeFrom }) =>
      h("p", {}, "Snapshot ", h("code", {}, path), ` of ${stamp(time)} (${timeFrom})`),
    ),
  );
}

/** @param {FindingsReport} report @returns {Child} */
export function healthView(report) {
  const rest = state.status ? daemonCards(state.status) : inputCard(report.input);
  return [viewTitle("Health"), h("div", { class: "stack" }, blindSpotsCard(report), rest)];
}
