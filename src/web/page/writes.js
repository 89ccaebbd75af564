// A timeline's writes as a table, and the selected one in full.

import { h } from "./dom.js";
import { clock, date, shortActor, spoken } from "./format.js";
import { withLinks } from "./links.js";
import { param, redraw, setParams } from "./state.js";
import { within } from "./story.js";
import { button, paged, table } from "./widgets.js";
import { pointer, selectMark, visibleSpan } from "./zoom.js";

const WRITES_PER_PAGE = 100;

/** The selected write. It stays in view while the chart or the table does. @param {Story} story @param {Timeline} timeline */
export function readout(story, timeline) {
  const mark = story.marks.find(({ key }) => key === pointer.selected);
  if (!mark) return h("div", { class: "unseen", role: "status" });
  const { entry, lane, at, previous } = mark;
  const close = () => {
    pointer.selected = "";
    redraw();
  };
  return h(
    "div",
    { class: "readout", role: "status" },
    button("×", close, { "aria-label": "Close" }),
    h(
      "div",
      {},
      h("time", { title: entry.time }, `${date(at)} ${clock(at)}`),
      ` ${lane.title} ${lane.name}: `,
      h("b", {}, withLinks(entry.what, timeline)),
      previous && `, ${spoken(at - previous.at)} after “${previous.entry.what}”`,
    ),
    h(
      "div",
      { class: "muted" },
      entry.actor ? ["by ", h("code", { class: "actor" }, entry.actor)] : "The input does not show who did this.",
      entry.auditID && [" · audit ID ", h("code", {}, entry.auditID)],
    ),
  );
}

/** @param {Story} story @param {Timeline} timeline */
export function writesTable(story, timeline) {
  const routine = Boolean(param("routine"));
  const marks = within(story.marks, visibleSpan(story)).filter(
    ({ entry, cited }) => routine || cited || entry.weight !== "routine",
  );
  const gaps = marks.map((mark, index) => ({ mark, gap: index ? `+${spoken(mark.at - marks[index - 1].at)}` : "" }));
  const { shown, pager } = paged(gaps, WRITES_PER_PAGE);
  const rows = shown.map(({ mark, gap }, index) => [
    (!index || date(mark.at) !== date(shown[index - 1].mark.at)) && h("time", { class: "muted" }, date(mark.at)),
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
    h("span", { class: mark.entry.weight !== "change" && "muted" }, withLinks(mark.entry.what, timeline)),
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
    rows.length ? table(["Day", "Time", ">Gap", "Object", "What", "Actor"], rows) : h("p", { class: "muted" }, "None."),
    pager,
  );
}
