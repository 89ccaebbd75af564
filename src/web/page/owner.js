// One owner: its timeline, the list of writes, and its findings.

import { timelineChart } from "./chart.js";
import { namesOwner, ownerQuery } from "./data.js";
import { findingDetail } from "./detail.js";
import { h } from "./dom.js";
import { clock, counted, instant, qualified, shortActor, spoken } from "./format.js";
import { ACTOR_CLASSES } from "./lanes.js";
import { findingById, href, param, setParams, state } from "./state.js";
import { buildStory, markOf, ROLES, within } from "./story.js";
import { button, emptyState, paged, swatch, table, tone } from "./widgets.js";
import { pointer, selectMark, showSpan, timelineKey, visibleSpan, zoomBy, zoomToTimes } from "./zoom.js";

const LANES_PER_ROLE = 12;
const WRITES_PER_PAGE = 100;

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

/** The selected write in full, or how to select one. @param {Story} story */
function readout(story) {
  const mark = story.marks.find(({ key }) => key === pointer.selected);
  if (!mark) {
    const keys = (/** @type {string[]} */ ...names) => names.map((name) => h("kbd", {}, name));
    const hint = ["Drag to zoom, or click a mark. Keys: ", keys("+", "−", "0"), " zoom, ", keys("←", "→"), " pan, "];
    return h("div", { class: "readout muted", role: "status" }, hint, keys("n", "p"), " next and previous write.");
  }
  const { entry, lane, at, previous } = mark;
  return h(
    "div",
    { class: "readout", role: "status" },
    h(
      "div",
      {},
      h("time", { title: entry.time }, clock(at)),
      ` ${lane.title} ${lane.name}: `,
      h("b", {}, entry.what),
      previous && !entry.what.includes(" after ") && `, ${spoken(at - previous.at)} after “${previous.entry.what}”`,
    ),
    h(
      "div",
      { class: "muted" },
      entry.actor ? ["by ", h("code", { class: "actor" }, entry.actor)] : "The input does not show who did this.",
      entry.auditID && [" · audit ID ", h("code", {}, entry.auditID)],
    ),
  );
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

/** @param {Story} story */
function writesTable(story) {
  const routine = Boolean(param("routine"));
  const marks = within(story.marks, visibleSpan(story)).filter(
    ({ entry, cited }) => routine || cited || entry.weight !== "routine",
  );
  const gaps = marks.map((mark, index) => ({ mark, gap: index ? `+${spoken(mark.at - marks[index - 1].at)}` : "" }));
  const { shown, pager } = paged(gaps, WRITES_PER_PAGE);
  const rows = shown.map(({ mark, gap }) => [
    button(clock(mark.at), () => selectMark(story, mark), {
      class: `link ${mark.cited ? "cited" : ""}`,
      "data-key": mark.key,
      "aria-pressed": String(mark.key === pointer.selected),
    }),
    h("span", { class: "muted" }, gap),
    h(
      "span",
      { class: "clipped", title: mark.lane.name },
      mark.lane.title,
      " ",
      h("span", { class: "muted" }, mark.lane.name),
    ),
    mark.entry.weight === "change" ? mark.entry.what : h("span", { class: "muted" }, mark.entry.what),
    h("span", { class: "clipped", title: mark.entry.actor }, shortActor(mark.entry)),
  ]);
  const change = () => setParams({ routine: routine ? "" : "1", page: "" });
  return h(
    "section",
    { class: "card writes" },
    h(
      "div",
      { class: "toolbar" },
      h("h2", { class: "grow" }, "Writes in this stretch"),
      h("label", {}, h("input", { type: "checkbox", checked: routine, on: { change } }), " Routine writes too"),
    ),
    rows.length ? table(["Time", ">Gap", "Object", "What", "Actor"], rows) : h("p", { class: "muted" }, "None."),
    pager,
  );
}

/** @param {Story} story @param {Finding | undefined} chosen */
function timelineCards(story, chosen) {
  const { lanes, note } = lanesToDraw(story);
  const chart = h(
    "div",
    { class: "canvas", tabindex: 0, role: "group", "aria-label": "Timeline", "data-key": "timeline" },
    timelineChart(story, lanes),
  );
  return [
    h("section", { class: "card" }, zoomBar(story, chosen), chart, note, readout(story), timelineLegend(lanes)),
    writesTable(story),
  ];
}

/** Gives a key to the timeline, if one is showing. @param {KeyboardEvent} event */
export function ownerKey(event) {
  if (lastStory && document.querySelector(".chart")) timelineKey(lastStory.story, event);
}

/** @param {string} problem @param {Finding | undefined} chosen */
function noTimeline(problem, chosen) {
  const [title, why] =
    chosen?.cause === "controller"
      ? [
          "This is about Kueue itself",
          "It has no timeline of its own. The findings that it explains are related to it.",
        ]
      : ["No timeline for this owner", "It was not written to in the input, or its history is no longer kept."];
  return h("div", { class: "card" }, emptyState(title, problem || why));
}

/** @param {FindingsReport} report @returns {Child} */
export function ownerView(report) {
  const query = ownerQuery();
  if (!query) {
    const why = "It was never confirmed, is no longer kept, or belongs to another daemon. ";
    const back = h("a", { href: href("") }, "See all findings");
    return h("div", { class: "card" }, emptyState("This finding is not here", why, back));
  }
  const answer = state.timeline?.query === String(query) ? state.timeline : null;
  const timeline = answer?.value ?? null;
  const findings = report.findings.filter((each) => namesOwner(query, each.cluster, each.namespace, each.owner));
  const chosen = findingById(state.id) ?? findings[0];
  const story = timeline?.entries.length ? storyOf(timeline, findings, chosen) : null;
  /** @param {Evidence} evidence */
  const reveal = (evidence) => story && selectMark(story, markOf(evidence, story.marks));
  const tabs = findings.slice(0, 12).map((finding) => {
    const link = href("finding", { from: param("from"), to: param("to") }, finding.id);
    const attributes = { href: link, "aria-current": finding === chosen && "true", "data-key": finding.id };
    return h("a", attributes, h("i", { class: `dot ${tone(finding)}` }), `${finding.kind}/${finding.cause}`);
  });
  const waiting = h("div", { class: "card" }, emptyState("Loading the timeline…"));
  return [
    h(
      "div",
      { class: "title" },
      h(
        "h1",
        {},
        h("span", { class: "muted" }, `${(timeline ?? chosen)?.owner.kind ?? query.get("kind")} `),
        qualified(query.get("namespace"), query.get("name") ?? ""),
      ),
      h("span", { class: "muted grow" }, (timeline ?? chosen) && `cluster ${(timeline ?? chosen).cluster}`),
      h("nav", { class: "tabs", "aria-label": "This owner's findings" }, findings.length > 1 && tabs),
    ),
    h(
      "div",
      { class: chosen ? "split" : "" },
      h(
        "div",
        { class: "stack" },
        story ? timelineCards(story, chosen) : answer ? noTimeline(answer.problem, chosen) : waiting,
      ),
      chosen && findingDetail(chosen, reveal),
    ),
  ];
}
