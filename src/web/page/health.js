// How far the findings can be trusted: blind spots, sources, receivers and the store.

import { h } from "./dom.js";
import { figure, spoken, stamp } from "./format.js";
import { state } from "./state.js";
import { badge, card, inline, table } from "./widgets.js";

/** @param {Status["sources"][number]} source */
function isSound(source) {
  return source.state === "healthy" || source.state === "finished";
}

/** What is wrong with the monitor itself, as short phrases. */
export function concerns() {
  const { sources = [], receivers = [], clusters = [], apiServers = [], store } = state.status ?? {};
  /** @param {string} cluster */
  const of = (cluster) => (cluster && clusters.length > 1 ? ` of ${cluster}` : "");
  return [
    ...sources
      .filter((each) => !isSound(each))
      .map((each) => `the ${each.source} source${of(each.cluster)} is ${each.state}`),
    ...clusters.filter((each) => each.catchingUp).map((each) => `cluster ${each.name} is catching up`),
    ...clusters.filter((each) => each.behind).map((each) => `cluster ${each.name} is behind`),
    ...apiServers.filter((each) => each.silent).map((each) => `API server ${each.lease}${of(each.cluster)} is silent`),
    ...receivers.filter((each) => each.behind).map((each) => `the receiver ${each.name} is behind`),
    ...receivers.filter((each) => each.failing).map((each) => `the receiver ${each.name} is failing`),
    ...(store?.error ? ["the store is failing"] : []),
  ];
}

/** @param {FindingsReport} report */
function blindSpotsCard({ blindSpots, input }) {
  const seen = input.records > 0 || input.used > 0;
  const items = blindSpots.map(({ cluster, causes, why, fix }) =>
    h(
      "div",
      { class: "blind-spot" },
      h("p", {}, h("span", { class: "muted" }, `${cluster}: `), h("b", {}, inline(why))),
      h(
        "div",
        { class: "headline" },
        h("span", { class: "muted" }, "May miss"),
        causes.map((cause) => badge(cause)),
      ),
      h("p", {}, h("span", { class: "muted" }, "Fix: "), inline(fix)),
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
  const receiverRows = receivers.map(({ name, failing, behind, pending, delivered, failed, dropped }) => [
    name,
    failing ? badge("failing", "critical") : behind ? badge("behind", "warning") : badge("healthy", "resolved"),
    ...[pending, delivered, failed, dropped].map(figure),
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
  return [h("h1", { class: "unseen" }, "Health"), h("div", { class: "stack" }, blindSpotsCard(report), rest)];
}
