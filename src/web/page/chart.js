// The timeline's chart: the axis, the findings, the lanes, and the gestures that zoom it.

import { svg } from "./dom.js";
import { clock, DAY, instant, iso } from "./format.js";
import { fitted, LANE_HEIGHT, laneRow, stateBar } from "./lanes.js";
import { redraw, state } from "./state.js";
import { tone } from "./widgets.js";
import { panBy, pointer, showSpan, visibleSpan, zoomAround } from "./zoom.js";

/** @import { Scale } from "./lanes.js" */

const OVERVIEW_HEIGHT = 18;
const AXIS_BOTTOM = 48;
const FINDING_HEIGHT = 20;
const TICK_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800].map((seconds) => seconds * 1000),
  ...[1, 2, 3, 6, 12, 24, 48, 168, 720].map((hours) => hours * 3_600_000),
];

/** @param {Span} span @returns {Scale} */
function scaleOf(span) {
  const [left, right] = [state.chartWidth < 640 ? 96 : 176, state.chartWidth - 2];
  return { span, left, right, x: (at) => left + ((at - span.from) / (span.to - span.from)) * (right - left) };
}

/** The time under the pointer. @param {MouseEvent} event @param {Scale} scale */
function timeAt(event, { span, left, right }) {
  const x = event.clientX - (document.querySelector(".chart")?.getBoundingClientRect().left ?? 0);
  return span.from + Math.min(Math.max((x - left) / (right - left), 0), 1) * (span.to - span.from);
}

/** Follows the pointer until its button is released. @param {(event: PointerEvent) => void} move @param {() => void} done */
function follow(move, done = () => {}) {
  const following = new AbortController();
  const end = () => {
    following.abort();
    done();
  };
  addEventListener("pointermove", move, { signal: following.signal });
  for (const type of ["pointerup", "pointercancel"]) addEventListener(type, end, { signal: following.signal });
}

/** @param {Scale} scale @param {number} height */
function axis({ span, left, right, x }, height) {
  const least = ((span.to - span.from) * 96) / (right - left);
  const step = TICK_STEPS.find((each) => each >= least) ?? Math.ceil(least / DAY) * DAY;
  /** @type {Child[]} */
  const ticks = [];
  for (let at = Math.ceil(span.from / step) * step; at <= span.to; at += step) {
    const text = at % DAY === 0 ? iso(at).slice(0, 10) : clock(at).slice(0, step < 1000 ? 12 : step < 60_000 ? 8 : 5);
    ticks.push(
      svg("line", { class: "grid", x1: x(at), x2: x(at), y1: AXIS_BOTTOM - 6, y2: height }),
      x(at) < right - 38 && svg("text", { class: "tick", x: x(at), y: AXIS_BOTTOM - 10 }, text),
    );
  }
  const day = svg("text", { class: "who", y: AXIS_BOTTOM - 10 }, left > 100 && `${iso(span.from).slice(0, 10)} UTC`);
  return svg("g", {}, day, ticks);
}

/** The whole story in a strip, with the visible part marked. Dragging in it pans. @param {Story} story @param {Span} span */
function overview(story, span) {
  const scale = scaleOf(story.whole);
  const { left, right, x } = scale;
  /** @param {PointerEvent} event */
  const centre = (event) => {
    const [at, half] = [timeAt(event, scale), (span.to - span.from) / 2];
    showSpan(story, { from: at - half, to: at + half });
  };
  /** @param {PointerEvent} event */
  const pointerdown = (event) => {
    event.stopPropagation();
    centre(event);
    follow(centre);
  };
  const writes = [...new Set(story.marks.map(({ at }) => Math.round(x(at))))].map((at) => `M${at} 4v10`).join("");
  const width = Math.max(x(span.to) - x(span.from), 6);
  return svg(
    "g",
    { class: "overview", on: { pointerdown } },
    svg("text", { class: "who", y: 13 }, "Whole history"),
    svg("rect", { class: "track", x: left, width: right - left, height: OVERVIEW_HEIGHT, rx: 3 }),
    svg("path", { d: writes }),
    svg("rect", { class: "window", x: (x(span.from) + x(span.to) - width) / 2, y: 1, width, height: 16, rx: 3 }),
  );
}

/** The findings of one cause: each is pale while its timer ran, and solid once it fired. @param {Story} story @param {string} title @param {Finding[]} findings @param {Scale} scale @param {number} top */
function findingBand(story, title, findings, scale, top) {
  const colourOf = (/** @type {Finding} */ finding) => (finding.firedAt ? finding.severity : tone(finding));
  const bars = findings.map((finding) => {
    const end = finding.resolvedAt ? instant(finding.resolvedAt) : story.until;
    const fired = finding.firedAt ? instant(finding.firedAt) : end;
    const colour = colourOf(finding);
    return [
      stateBar({ from: instant(finding.since), to: fired }, scale, "pending", `band waiting ${colour}`, 7, 6),
      finding.firedAt && stateBar({ from: fired, to: end }, scale, "firing", `band fired ${colour}`, 7, 6),
    ];
  });
  const name = svg("text", { class: `band-title ${colourOf(findings[0])}`, y: 11 }, fitted(title, scale.left - 4));
  return svg("g", { transform: `translate(0 ${top})` }, name, bars);
}

/** @param {Story} story @param {Scale} scale @returns {Handlers} */
function gestures(story, scale) {
  return {
    pointerdown(down) {
      if (down.button !== 0) return;
      const start = timeAt(down, scale);
      /** @param {PointerEvent} event */
      const move = (event) => {
        const at = timeAt(event, scale);
        const far = Math.abs(event.clientX - down.clientX) > 6;
        pointer.drag = far ? { from: Math.min(start, at), to: Math.max(start, at) } : null;
        redraw();
      };
      follow(move, () => {
        if (pointer.drag) showSpan(story, pointer.drag);
        pointer.drag = null;
      });
    },
    wheel(event) {
      const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
      if (event.ctrlKey || event.metaKey) {
        zoomAround(story, 2 ** (Math.max(Math.min(event.deltaY, 50), -50) / 50), timeAt(event, scale));
      } else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) {
        panBy(story, sideways / (scale.right - scale.left));
      } else {
        return;
      }
      event.preventDefault();
    },
  };
}

/** @param {Story} story @param {Lane[]} lanes those to draw */
export function timelineChart(story, lanes) {
  const scale = scaleOf(visibleSpan(story));
  const bands = [...Map.groupBy(story.findings, ({ kind, cause }) => `${kind}/${cause}`)];
  const lanesTop = AXIS_BOTTOM + bands.length * FINDING_HEIGHT + 5;
  const height = lanesTop + lanes.length * LANE_HEIGHT;
  const { drag } = pointer;
  const label = "The owner, its Workloads and its pods over time. The table below lists the same writes.";
  return svg(
    "svg",
    { class: "chart", width: state.chartWidth, height, role: "img", "aria-label": label, on: gestures(story, scale) },
    overview(story, scale.span),
    axis(scale, height),
    bands.map(([title, findings], index) =>
      findingBand(story, title, findings, scale, AXIS_BOTTOM + index * FINDING_HEIGHT),
    ),
    lanes.map((lane, index) => laneRow(story, lane, scale, lanesTop + index * LANE_HEIGHT)),
    drag &&
      svg("rect", {
        class: "window",
        x: scale.x(drag.from),
        y: AXIS_BOTTOM - 6,
        width: scale.x(drag.to) - scale.x(drag.from),
        height: height - AXIS_BOTTOM + 5,
      }),
  );
}
