// One owner: its timeline, the list of writes, and its findings.

import { answerCard } from "./answer.js";
import { timelineChart } from "./chart.js";
import { ask } from "./data.js";
import { findingDetail } from "./detail.js";
import { h } from "./dom.js";
import { stateRank } from "./findings.js";
import { counted, instant, qualified, spoken, stamp } from "./format.js";
import { ACTOR_CLASSES } from "./lanes.js";
import { clusterNames, clusterTag, timelineHref } from "./links.js";
import { currentParams, embedded, findingById, href, param, sameOwner, setParams, state } from "./state.js";
import { buildStory, markOf, ROLES } from "./story.js";
import { button, emptyState, inline, swatch, tone, whenLoaded } from "./widgets.js";
import { readout, writesTable } from "./writes.js";
import { pointer, selectMark, showSpan, timelineKey, visibleSpan, zoomBy, zoomToTimes } from "./zoom.js";

const LANES_PER_ROLE = 12;

/** Zooming redraws with every frame, and must not go through all entries again. @type {{from: unknown[], story: Story} | undefined} */
let lastStory;

/** @param {Timeline | null} timeline @param {Finding[]} findings @param {Finding | undefined} chosen */
function storyOf(timeline, findings, chosen) {
  const from = [timeline, chosen, state.report];
  if (!lastStory?.from.every((part, index) => part === from[index])) {
    lastStory = { from, story: buildStory(timeline, findings, chosen) };
  }
  return lastStory.story;
}

/** Of thousands of pods, those that are selected, cited, or written to in the visible stretch. @param {Story} story */
function lanesToDraw(story) {
  const span = visibleSpan(story);
  const most = Number(param("lanes")) || LANES_PER_ROLE;
  /** @param {Lane} lane */
  const interest = ({ marks }) =>
    (marks.some(({ key }) => key === pointer.selected) ? 8 : 0) +
    (marks.some(({ at }) => at >= span.from && at <= span.to) ? 4 : 0) +
    (marks.some(({ cited }) => cited) ? 2 : 0);
  const kept = ROLES.flatMap((role) => {
    const scored = story.lanes.filter((lane) => lane.role === role).map((lane) => ({ lane, score: interest(lane) }));
    return scored
      .reverse()
      .sort((a, b) => b.score - a.score)
      .slice(0, most)
      .map(({ lane }) => lane);
  });
  const chosen = new Set(kept);
  const hidden = story.lanes.length - chosen.size;
  const more = button("Show more", () => setParams({ lanes: String(most * 3) }));
  return {
    lanes: story.lanes.filter((lane) => chosen.has(lane)),
    note:
      hidden > 0 &&
      h("div", { class: "pager" }, `${counted(hidden, "lane")} not drawn; the table has their writes.`, more),
  };
}

/** @param {Story} story @param {Finding | undefined} chosen */
function zoomBar(story, chosen) {
  const { from, to } = visibleSpan(story);
  const evidence = chosen?.evidence.map(({ time }) => instant(time)) ?? [];
  return h(
    "div",
    { class: "toolbar" },
    h("h2", {}, "Timeline"),
    h("span", { class: "muted grow" }, "Showing ", h("b", { class: "span" }, spoken(to - from))),
    evidence.length > 0 && button("Zoom to evidence", () => zoomToTimes(story, evidence)),
    button("+", () => zoomBy(story, 1 / 3), { "aria-label": "Zoom in" }),
    button("−", () => zoomBy(story, 3), { "aria-label": "Zoom out" }),
    button("Show all", () => showSpan(story, story.whole)),
  );
}

function timelineHint() {
  const keys = (/** @type {string[]} */ ...names) => names.map((name) => h("kbd", {}, name));
  const hint = ["Drag to zoom, or click a mark. Keys: ", keys("+", "−", "0"), " zoom, ", keys("←", "→"), " pan, "];
  return h("p", { class: "legend" }, h("span", {}, hint, keys("n", "p"), " next and previous write."));
}

/** @param {Lane[]} lanes */
function timelineLegend(lanes) {
  const states = new Set(lanes.flatMap((lane) => lane.states.map((stretch) => stretch.state)));
  states.delete("gone");
  const entries = lanes.flatMap(({ marks }) => marks.map(({ entry }) => entry));
  const writes = entries.filter(({ weight }) => weight !== "event");
  const classes = new Set(writes.map(({ actor, actorClass }) => (actor ? actorClass : "unknown")));
  const actors = Object.entries(ACTOR_CLASSES).filter(([name]) => classes.has(name));
  return h(
    "div",
    { class: "legend" },
    h(
      "div",
      {},
      [...states].map((name) => swatch(`is-${name}`, name)),
    ),
    h(
      "div",
      {},
      actors.map(([, [letter, text]]) => h("span", { class: "key" }, h("i", { class: "letter" }, letter), text)),
      writes.length < entries.length && swatch("diamond", "Event"),
      lanes.some(({ marks }) => marks.some(({ cited }) => cited)) && swatch("letter cited", "evidence"),
    ),
  );
}

/** @param {Story} story @param {Timeline} timeline @param {Finding | undefined} chosen */
function timelineCards(story, timeline, chosen) {
  const { lanes, note } = lanesToDraw(story);
  const chart = h(
    "div",
    { class: "canvas", tabindex: 0, role: "group", "aria-label": "Timeline", "data-key": "timeline" },
    timelineChart(story, lanes),
  );
  return [
    h("section", { class: "card" }, zoomBar(story, chosen), chart, note, timelineLegend(lanes), timelineHint()),
    writesTable(story, timeline),
    readout(story, timeline),
  ];
}

/** Gives a key to the timeline, if one is showing. @param {KeyboardEvent} event */
export function ownerKey(event) {
  if (lastStory && document.querySelector(".chart")) timelineKey(lastStory.story, event);
}

/** @param {Finding | undefined} chosen */
function noTimeline(chosen) {
  const [title, why] =
    chosen && !chosen.namespace
      ? ["This is not about one job", "It has no timeline of its own. The findings that it explains are related to it."]
      : embedded.saved
        ? ["This timeline is not included in this report", "`kueuewatch explain` prints it from the same input."]
        : ["No timeline for this owner", "It was not written to in the input, or its history is no longer kept."];
  return h("div", { class: "card" }, emptyState(title, inline(why)));
}

/** The owner's findings, each with the time at which it began. @param {Finding[]} findings @param {Finding | undefined} chosen */
function findingTabs(findings, chosen) {
  const tabs = findings.map((finding) => {
    const link = href("finding", currentParams("from", "to"), finding.id);
    const attributes = { href: link, "aria-current": finding === chosen && "true", "data-key": finding.id };
    const began = h("time", { class: "muted" }, stamp(finding.since).slice(5, 16));
    return h("a", attributes, h("i", { class: `dot ${tone(finding)}` }), `${finding.kind}/${finding.cause}`, began);
  });
  return findings.length > 1 && h("nav", { class: "tabs", "aria-label": "This owner's findings" }, tabs);
}

/** @param {Params} named @param {string[]} clusters */
function whichCluster({ namespace, kind, name }, clusters) {
  const owner = { kind: kind ?? "", name: name ?? "" };
  const links = clusters.map((cluster) =>
    h("a", { class: "choice", href: timelineHref(cluster, namespace ?? "", owner) }, cluster),
  );
  return h("div", { class: "card" }, emptyState("This name is in several clusters", "Choose one.", links));
}

/** The owner that the URL asks for, as the API's parameters. @returns {Params | undefined} */
function namedOwner() {
  if (state.view === "timeline") return currentParams("cluster", "namespace", "kind", "name");
  const finding = findingById(state.id);
  return (
    finding && {
      cluster: finding.cluster,
      namespace: finding.namespace,
      kind: finding.owner.kind,
      name: finding.owner.name,
    }
  );
}

/**
 * A link may name a Workload or a pod. The daemon says whose it is, and once it has forgotten, a finding may.
 * @param {Params} named @param {Answer[]} answers @param {FindingsReport} report @returns {Params}
 */
function ownerOf(named, answers, { findings }) {
  if (answers.some((answer) => sameOwner(named, answer))) return named;
  const has = (/** @type {Finding} */ each) =>
    each.cluster === named.cluster && each.namespace === named.namespace && each.workloads.includes(named.name ?? "");
  const owner = answers[0]?.owner ?? (named.kind === "Workload" && findings.find(has)?.owner);
  return owner ? { ...named, kind: owner.kind, name: owner.name } : named;
}

/** @param {number} status @returns {Asked<never>} */
function notAsked(status) {
  return { value: null, status, problem: "" };
}

/** @param {FindingsReport} report @returns {Child} */
export function ownerView(report) {
  const asked = namedOwner();
  if (!asked) {
    const why = "It was never confirmed, is no longer kept, or belongs to another daemon. ";
    const back = h("a", { href: href("") }, "See all findings");
    return h("div", { class: "card" }, emptyState("This finding is not here", why, back));
  }
  const { cluster, namespace, kind, name } = asked;
  const why = namespace ? ask("why", { cluster, namespace, name: `${kind}/${name}` }) : notAsked(404);
  const named = ownerOf(asked, why.value?.answers ?? [], report);
  const answers = why.value?.answers.filter((each) => sameOwner(named, each)) ?? [];
  const findings = report.findings.filter((each) => sameOwner(named, each));
  findings.sort((a, b) => stateRank(a) - stateRank(b) || Date.parse(b.since) - Date.parse(a.since));
  const chosen = findingById(state.id) ?? findings[0];
  const clusters = [...new Set([...findings, ...answers].map((each) => each.cluster))].sort();
  const mayBePart = !why.status && (kind === "Workload" || kind === "Pod");
  const history = !namespace || clusters.length > 1 ? notAsked(404) : mayBePart ? notAsked(0) : ask("timeline", named);
  const timeline = history.value;
  const about = timeline ?? chosen ?? answers[0];
  const isAmbiguous = clusters.length > 1 || history.status === 409;
  const title = h(
    "div",
    { class: "title" },
    h(
      "h1",
      {},
      h("span", { class: "muted" }, `${about?.owner.kind ?? named.kind ?? ""} `),
      qualified(named.namespace ?? "", named.name ?? ""),
    ),
    about && !isAmbiguous && clusterTag(about.cluster),
  );
  if (isAmbiguous) return [title, whichCluster(named, clusters.length > 1 ? clusters : clusterNames())];
  const story = timeline?.entries.length ? storyOf(timeline, findings, chosen) : null;
  /** @param {Evidence} evidence */
  const reveal = (evidence) => story && selectMark(story, markOf(evidence, story.marks));
  const cards =
    history.status === 404 && !timeline
      ? noTimeline(chosen)
      : whenLoaded(history, (loaded) => (story ? timelineCards(story, loaded, chosen) : noTimeline(chosen)));
  return [
    title,
    answers.map(answerCard),
    findingTabs(findings, chosen),
    h(
      "div",
      { class: chosen ? "split" : "" },
      h("div", { class: "column" }, cards),
      chosen && findingDetail(chosen, reveal),
    ),
  ];
}
