// The cohort trees: each queue's quota by flavor, and for the open queue who holds it and who waits.

import { ask } from "./data.js";
import { h } from "./dom.js";
import { ALL_GPUS, amount, byWorth, figure, isChosen, isGpu, unitOf } from "./format.js";
import { clusterChooser, clusterTag } from "./links.js";
import { meter, resourceChoice } from "./plot.js";
import { blindNote, blindTo, inChosenCluster } from "./sight.js";
import { currentParams, href, param, setParams } from "./state.js";
import { queuePaths } from "./tree.js";
import {
  badge,
  button,
  emptyState,
  filterChips,
  paged,
  searchTest,
  swatch,
  table,
  viewTitle,
  whenLoaded,
} from "./widgets.js";
import { HOLDING_STATES, workloadAge, workloadDetail, workloadName, workloadSize } from "./workloads.js";

const QUEUES_PER_PAGE = 40;
const MEMBERS_SHOWN = 10;
const QUOTA_COLUMNS = ["Quota", "Working", "Idle", "Leaked", "Borrowed", "Lent", "Free"];
const QUOTA_COLOURS = [
  ["working", "working"],
  ["idle", "held but idle"],
  ["leaked", "leaked"],
  ["held", "held, pods not seen"],
  ["lent", "lent"],
  ["free", "free"],
];

/** A flavor's bar and figures. What is held past the quota's mark is borrowed. @param {Share} share @param {boolean} complete @param {number} size @param {number} scale */
function shareCells({ flavor, nominal, held, working, leaked, borrowed, lent }, complete, size, scale) {
  const idle = working === null ? null : Math.max(held - working - leaked, 0);
  // Workloads that were never seen may hold what looks free or lent.
  const free = complete && nominal !== null ? Math.max(nominal - held - (lent ?? 0), 0) : null;
  const busy = working === null ? 0 : Math.min(working, held - leaked);
  /** @type {[string, number][]} */
  const parts = [
    ["working", busy],
    ["idle", idle ?? 0],
    ["held", working === null ? held - leaked : 0],
    ["leaked", leaked],
    ["lent", lent ?? 0],
    ["free", free ?? 0],
  ];
  const mark = nominal !== null && h("i", { class: "limit", style: `left: ${(100 * nominal) / scale}%` });
  const figures = [nominal, working === null ? null : busy, idle, leaked, borrowed, lent, free].map((value, column) =>
    h(
      "td",
      { class: `number ${QUOTA_COLUMNS[column].toLowerCase()}-figure ${value === 0 ? "zero" : ""}` },
      value === null ? "?" : figure(value / size),
    ),
  );
  return [
    h("td", { class: "whole" }, flavor),
    h("td", { class: "gauge" }, h("div", {}, meter(parts, scale), mark)),
    figures,
  ];
}

/** Says that a queue leaks something other than the resource on show, and leads there. @param {Queue} queue @param {string} shown */
function otherLeak({ cluster, name, leaked }, shown) {
  const resources = Object.keys(leaked).filter((resource) => leaked[resource] > 0);
  if (!resources.length || resources.some((resource) => isChosen(shown, resource))) return null;
  const [resource] = resources.sort(byWorth);
  const show = () => setParams({ resource: isGpu(resource) ? ALL_GPUS : resource });
  const attributes = { class: "badge critical other-leak", "data-key": `leak ${cluster}/${name}` };
  return button(`leaks ${amount(resource, leaked[resource])}`, show, attributes);
}

/** @param {Branch} branch @param {boolean} isOpen @param {string} resource */
function branchName({ cluster, name, queue, cohort }, isOpen, resource) {
  if (!queue) {
    const link = h("a", { href: href("queues", { ...currentParams("resource"), cluster, cohort: name }) }, name);
    return [
      h("span", { class: "muted" }, "Cohort "),
      link,
      " ",
      cohort?.cycle && badge("its parents form a cycle", "critical"),
    ];
  }
  const click = () => setParams({ open: isOpen ? "none" : `${cluster}/${name}` });
  return [
    h(
      "button",
      {
        type: "button",
        class: "link opener",
        "aria-expanded": String(isOpen),
        "data-key": `${cluster}/${name}`,
        on: { click },
      },
      name,
    ),
    " ",
    queue.active === false && h("span", { title: queue.inactiveReason }, badge("inactive", "critical")),
    otherLeak(queue, resource),
  ];
}

/** @param {Queue} queue @param {string} title @param {Params} params @param {string} none */
function members({ cluster, name }, title, params, none) {
  const selection = { cluster, queue: name, ...params };
  const list = whenLoaded(ask("workloads", { ...selection, limit: String(MEMBERS_SHOWN) }), ({ workloads, total }) => {
    const rows = workloads.map((row) => [
      [row.wait?.position && h("span", { class: "muted" }, `${row.wait.position}. `), workloadName(row)],
      workloadSize(row),
      workloadAge(row),
      workloadDetail(row),
    ]);
    return [
      rows.length ? table(["Owner", "Size", ">For", "Detail"], rows) : h("p", { class: "muted" }, none),
      total > rows.length && h("a", { href: href("workloads", selection) }, `See all ${figure(total)}`),
    ];
  });
  return h("section", { class: title.toLowerCase() }, h("h3", {}, title), list);
}

/** @param {Queue} queue */
function openQueue(queue) {
  const selection = { cluster: queue.cluster, queue: queue.name };
  return h(
    "div",
    { class: "members" },
    members(queue, "Holders", { state: HOLDING_STATES, sort: "gpus" }, "No Workload is known to hold its quota."),
    members(queue, "Waiters", { state: "waiting", sort: "position" }, "No Workload is known to wait."),
    h(
      "p",
      { class: "headline" },
      h("a", { href: href("", selection) }, "Its findings"),
      "·",
      h("a", { href: href("usage", selection) }, "Its usage"),
    ),
  );
}

/** @param {Branch} branch @param {number} depth @param {boolean} isOpen @param {string} resource @param {number} scale */
function branchRows(branch, depth, isOpen, resource, scale) {
  const { queue, shares, complete, waiting } = branch;
  const rowspan = Math.max(shares.length, 1);
  const name = h(
    "th",
    { scope: "row", rowspan, style: `padding-left: ${10 + 20 * depth}px` },
    branchName(branch, isOpen, resource),
    " ",
    !depth && !param("cluster") && clusterTag(branch.cluster),
  );
  const waiters = h("td", { class: `number waiting-figure ${waiting ? "" : "zero"}`, rowspan }, figure(waiting));
  const cells = shares.map((share) => shareCells(share, complete, unitOf(resource).size, scale));
  const nothing = [h("td", { class: "muted", colspan: 2 + QUOTA_COLUMNS.length }, "None of this resource")];
  return h(
    "tbody",
    { class: queue ? "queue" : "cohort", "data-name": branch.name },
    (cells.length ? cells : [nothing]).map((row, index) => h("tr", {}, !index && name, row, !index && waiters)),
    queue && isOpen && h("tr", {}, h("td", { colspan: 4 + QUOTA_COLUMNS.length }, openQueue(queue))),
  );
}

/** Each cohort is drawn above the first of its queues on the page. @param {Branch[][]} paths @param {string} resource */
function treeTable(paths, resource) {
  const leaves = paths.map((path) => path[path.length - 1]);
  const keyOf = (/** @type {Branch} */ { cluster, name }) => `${cluster}/${name}`;
  const open = param("open") || keyOf(leaves.find(({ name }) => name === param("queue")) ?? leaves[0]);
  const reach = (/** @type {Branch[]} */ some) =>
    Math.max(...some.flatMap(({ shares }) => shares.map(({ nominal, held }) => Math.max(nominal ?? 0, held))));
  const queueScale = reach(leaves);
  const bodies = paths.flatMap((path, index) =>
    path.map((branch, depth) => {
      const isNew = branch !== paths[index - 1]?.[depth];
      return (
        isNew &&
        branchRows(branch, depth, keyOf(branch) === open, resource, branch.queue ? queueScale : reach([branch]))
      );
    }),
  );
  const numbers = [...QUOTA_COLUMNS, "Waiting"].map((text) => h("th", { class: "number" }, text));
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      ["Cohort or queue", "Flavor", `${unitOf(resource).unit}s`.replace("GiBs", "GiB")].map((text) =>
        h("th", {}, text),
      ),
      numbers,
    ),
  );
  return h("div", { class: "scroll" }, h("table", { class: "tree" }, head, bodies));
}

/** A link to one queue shows it among its cohort's other queues, as far as one page holds them. @param {Branch[][]} paths */
function selected(paths) {
  const found = searchTest(param("q"));
  const matching = paths.filter(
    (path) =>
      found(() => path.map(({ name }) => name).join(" ")) &&
      (!param("cohort") || path.some(({ name, queue }) => !queue && name === param("cohort"))),
  );
  if (!param("queue")) return matching;
  const named = matching.filter((path) => path.at(-1)?.queue?.name === param("queue"));
  const related = matching.filter((path) => named.some(([root]) => root === path[0]));
  return related.length <= MEMBERS_SHOWN ? related : named;
}

/** @param {FindingsReport} report @returns {Child} */
export function queuesView(report) {
  const queues = report.queues.filter(inChosenCluster);
  const { resource, control } = resourceChoice(queues.flatMap(({ quota }) => quota));
  const { shown, pager } = paged(selected(queuePaths(queues, report.cohorts, resource)), QUEUES_PER_PAGE);
  const legend = h(
    "div",
    { class: "legend" },
    h(
      "div",
      {},
      QUOTA_COLOURS.map(([colour, text]) => swatch(colour, text)),
      swatch("limit", "nominal quota"),
    ),
  );
  const none = queues.length ? emptyState("No queue matches") : emptyState("No queue has been seen");
  return [
    viewTitle("Queues"),
    h(
      "div",
      { class: "filters" },
      clusterChooser(),
      control,
      filterChips("q", "cohort", "queue"),
      h("span", { class: "grow" }),
      legend,
    ),
    h(
      "div",
      { class: "stack" },
      h("section", { class: "card" }, shown.length ? treeTable(shown, resource) : none, pager),
      blindNote("More may be held or leaked than is shown.", blindTo("quota-leak")),
    ),
  ];
}
