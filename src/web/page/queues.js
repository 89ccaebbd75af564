// Each ClusterQueue's quota as bars of what is in use, leaked and free, with who is waiting.

import { h } from "./dom.js";
import { amounts, byWorth, figure, gpus, unitOf } from "./format.js";
import { href, param } from "./state.js";
import { badge, chooser, emptyState, filterChips, paged, searchTest, someOf, swatch } from "./widgets.js";

const QUEUES_PER_PAGE = 48;

/** @param {Queue} queue @param {string} resource */
function quotaBar({ held, leaked, nominal }, resource) {
  const { unit, size } = unitOf(resource);
  const [total, lost, quota] = [held[resource] ?? 0, leaked[resource] ?? 0, nominal?.[resource]];
  const parts = { used: total - lost, leaked: lost, free: Math.max((quota ?? 0) - total, 0) };
  /** @param {number} value */
  const say = (value) => `${figure(value / size)}${size > 1 ? ` ${unit}` : ""}`;
  const rest =
    quota === undefined
      ? "quota not seen"
      : total > quota
        ? `${say(total - quota)} borrowed`
        : `${say(parts.free)} free`;
  const whole = Math.max(total, quota ?? 0);
  return h(
    "div",
    { class: "quota" },
    h(
      "div",
      { class: "toolbar" },
      h("span", { class: "grow" }, resource),
      h(
        "span",
        { class: "muted" },
        `${say(parts.used)} in use · `,
        lost > 0 && [h("b", { class: "critical" }, `${say(lost)} leaked`), " · "],
        rest,
      ),
    ),
    h(
      "div",
      { class: "meter", "aria-hidden": "true" },
      Object.entries(parts).map(
        ([name, value]) => value > 0 && h("i", { class: name, style: `flex: ${value / whole}` }),
      ),
    ),
  );
}

/** @param {Queue} queue */
function queueCard(queue) {
  const { cluster, name, cohort, held, nominal, waiting, waitingCount } = queue;
  const resources = Object.keys({ ...nominal, ...held }).filter((each) => held[each] > 0 || nominal?.[each]);
  const findings = href("", { cluster, queue: name });
  return h(
    "section",
    { class: "card queue" },
    h(
      "div",
      { class: "toolbar" },
      h("h2", {}, h("a", { href: findings, title: "This queue's findings", "data-key": findings }, name)),
      h("span", { class: "muted grow" }, cluster, cohort && ` · cohort ${cohort}`),
      amounts(queue.leaked).length > 0 && badge("leaking", "critical"),
    ),
    resources.sort(byWorth).map((resource) => quotaBar(queue, resource)),
    !resources.length && h("p", { class: "muted" }, "It holds no quota."),
    waitingCount > 0 &&
      h("div", { class: "waiting" }, h("h3", {}, `${figure(waitingCount)} waiting`), someOf(waiting, waitingCount, 4)),
  );
}

/** Leaks that keep others waiting come first. @param {Queue} a @param {Queue} b */
function worstQueueFirst(a, b) {
  /** @param {Queue} queue */
  const harm = ({ leaked, waitingCount }) => (Object.values(leaked).some(Boolean) ? 2 : 0) + (waitingCount ? 1 : 0);
  return harm(b) - harm(a) || gpus(b.leaked) - gpus(a.leaked) || gpus(b.held) - gpus(a.held);
}

/** @param {FindingsReport} report @returns {Child} */
export function queuesView({ queues }) {
  const heading = h("h1", { class: "unseen" }, "Queues");
  if (!queues.length) {
    const why = [
      "Queues show once Workloads' bodies are visible: see ",
      h("a", { href: href("health") }, "Health"),
      ".",
    ];
    return [heading, h("div", { class: "card" }, emptyState("No queue has been seen", why))];
  }
  const clusters = [...new Set(queues.map(({ cluster }) => cluster))];
  const found = searchTest(param("q") || param("queue") || param("cohort"));
  const matching = queues.filter(
    ({ cluster, name, cohort }) => cluster === (param("cluster") || cluster) && found(() => `${name} ${cohort ?? ""}`),
  );
  const { shown, pager } = paged(matching.sort(worstQueueFirst), QUEUES_PER_PAGE);
  return [
    heading,
    h(
      "div",
      { class: "filters" },
      filterChips("q", "queue", "cohort"),
      chooser("cluster", "cluster", [["", "All clusters"], ...clusters.map((name) => [name])]),
      h(
        "div",
        { class: "legend" },
        h("div", {}, swatch("used", "in use"), swatch("leaked", "leaked"), swatch("free", "free")),
      ),
    ),
    matching.length ? h("div", { class: "queues" }, shown.map(queueCard)) : emptyState("No queue matches"),
    pager,
  ];
}
