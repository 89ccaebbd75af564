// The frame around the views: navigation, the state of the link to the daemon, the theme and the keyboard.

import { poll, signIn } from "./data.js";
import { h, patch, svg } from "./dom.js";
import { findingsView } from "./findings.js";
import { counted, figure, iso, stamp } from "./format.js";
import { healthView } from "./health.js";
import { timelineHref } from "./links.js";
import { ownerKey, ownerView } from "./owner.js";
import { queuesView } from "./queues.js";
import { runbookView } from "./runbook.js";
import { searchBox } from "./search.js";
import { concerns, connection } from "./sight.js";
import { currentParams, embedded, href, keepPlace, keepPlaceSoon, readUrl, redraw, state, stored } from "./state.js";
import { usageView } from "./usage.js";
import { wasteView } from "./waste.js";
import { badge, button, emptyState } from "./widgets.js";
import { workloadsView } from "./workloads.js";
import { pointer } from "./zoom.js";

/** Each view, and the tab that it is under. @type {Map<string, [(report: FindingsReport) => Child, string]>} */
const VIEWS = new Map([
  ["", [findingsView, ""]],
  ["finding", [ownerView, ""]],
  ["timeline", [ownerView, "workloads"]],
  ["workloads", [workloadsView, "workloads"]],
  ["queues", [queuesView, "queues"]],
  ["usage", [usageView, "usage"]],
  ["waste", [wasteView, "waste"]],
  ["health", [healthView, "health"]],
  ["runbook", [runbookView, "health"]],
]);

/** A tab leads back to the filters that its view had. @type {Map<string, Params>} */
const lastParams = new Map();

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
let chosenTheme = stored("localStorage", "theme");

function theme() {
  return chosenTheme || (systemIsDark.matches ? "dark" : "light");
}

/** @param {number} firing @param {number} troubles */
function topBar(firing, troubles) {
  const current = VIEWS.get(state.view)?.[1];
  /** @param {string} view @param {string} text @param {Child} count */
  const tab = (view, text, count = null) =>
    h("a", { href: href(view, lastParams.get(view)), "aria-current": view === current && "page" }, text, count);
  const link = connection();
  const other = theme() === "dark" ? "light" : "dark";
  const switchTheme = () => {
    chosenTheme = stored("localStorage", "theme", other);
    redraw();
  };
  const logo = svg(
    "svg",
    { viewBox: "0 0 20 20", "aria-hidden": "true" },
    svg("path", { d: "M2 4h16M2 10h7M2 16h11" }),
    svg("circle", { cx: 15.5, cy: 10, r: 2.5 }),
  );
  return h(
    "header",
    {},
    h("a", { class: "brand", href: href("") }, logo, "kueuewatch"),
    h(
      "nav",
      { "aria-label": "Views" },
      tab("", "Findings", firing > 0 && badge(figure(firing), "critical")),
      tab("workloads", "Workloads"),
      tab("queues", "Queues"),
      tab("usage", "Usage"),
      tab("waste", "Waste"),
      tab("health", "Health", troubles > 0 && badge(figure(troubles), "warning")),
    ),
    searchBox(),
    h("span", { class: "connection", role: "status" }, h("i", { class: `dot ${link.tone}` }), link.text),
    button(other === "dark" ? "Dark" : "Light", switchTheme, {
      "aria-label": `Use the ${other} theme`,
      "data-key": "theme",
    }),
  );
}

/** @param {string[]} faults @param {number} blindSpots */
function banner(faults, blindSpots) {
  if (state.link === "down" && state.report) {
    const age = ` What you see is from ${stamp(iso(state.updatedAt))} UTC. Trying again…`;
    return h("p", { class: "banner critical" }, h("b", {}, "The daemon does not answer. "), state.problem, age);
  }
  // The other views say for themselves what their blind spots cost them.
  const troubles =
    blindSpots && !state.view ? [...faults, `the input has ${counted(blindSpots, "blind spot")}`] : faults;
  if (!troubles.length || state.view === "health" || state.link === "locked") return null;
  const some = troubles.slice(0, 3).join("; ") + (troubles.length > 3 ? `; and ${troubles.length - 3} more` : "");
  const details = h("a", { href: href("health") }, "Details");
  return h("p", { class: "banner warning" }, h("b", {}, "Findings or alerts may be missing: "), `${some}. `, details);
}

function redactionBanner() {
  const text = "Names are pseudonyms, so the commands in it cannot be run.";
  return state.report?.redacted && h("p", { class: "banner" }, h("b", {}, "This report is redacted. "), text);
}

/** @param {Saved} saved */
function omissions({ timelines, workloads, usage, waste }) {
  const listed = workloads?.workloads.length ?? 0;
  const missing = [!workloads && "the list of Workloads", !usage && "usage", !waste && "waste"].filter(Boolean);
  return h(
    "footer",
    {},
    `This saved report has the timelines of ${counted(timelines.length, "owner")}, and leaves out all others. `,
    workloads &&
      workloads.total > listed &&
      `It lists the ${figure(listed)} largest of ${figure(workloads.total)} unfinished Workloads. `,
    missing.length > 0 &&
      `It does not include ${new Intl.ListFormat("en", { type: "disjunction" }).format(missing.map(String))}. `,
    "It does not change, and has nothing on the daemon's own health.",
  );
}

function signInForm() {
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    signIn(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get("token")));
  };
  return h(
    "form",
    { class: "card empty", on: { submit } },
    h("h2", {}, "This daemon needs a reader's token"),
    h("p", {}, "It is kept in this tab only."),
    h(
      "div",
      { class: "filters" },
      h("input", {
        type: "password",
        name: "token",
        autocomplete: "off",
        required: true,
        pattern: "\\s*[!-~]+\\s*",
        "aria-label": "Token",
      }),
      h("button", {}, "Sign in"),
    ),
    h("p", { class: "critical", role: "alert" }, state.problem),
  );
}

/** @returns {Child} */
function content() {
  if (state.link === "locked") return signInForm();
  if (state.report) return (VIEWS.get(state.view)?.[0] ?? findingsView)(state.report);
  if (state.link !== "down") return emptyState("Loading…");
  return emptyState("The daemon does not answer", state.problem, " Nothing is known about the cluster. Trying again…");
}

function draw() {
  const firing = state.report?.findings.filter((finding) => finding.state === "firing").length ?? 0;
  const troubles = concerns();
  const blindSpots = state.report?.blindSpots.length ?? 0;
  document.documentElement.dataset.theme = theme();
  const notes = [firing > 0 && figure(firing), connection().short].filter(Boolean).join(", ");
  document.title = `${notes && `(${notes}) `}kueuewatch`;
  lastParams.set(state.view, currentParams());
  patch(root, [
    h(
      "div",
      { class: "top" },
      topBar(firing, troubles.length + blindSpots),
      h("div", { "aria-live": "polite" }, banner(troubles, blindSpots), redactionBanner()),
    ),
    h("main", { tabindex: -1, class: state.link === "down" && state.report ? "stale" : "" }, content()),
    embedded.saved && omissions(embedded.saved),
  ]);
  if (state.link === "locked") /** @type {HTMLElement | null} */ (root.querySelector("main input"))?.focus();
  const width = root.querySelector(".canvas")?.clientWidth;
  if (width && Math.abs(width - state.chartWidth) > 1) {
    state.chartWidth = width;
    redraw();
  }
}

/** `/` searches, and `j` and `k` move through the findings. @param {KeyboardEvent} event */
function pageKey(event) {
  // A drop-down list keeps the focus after a choice. It takes letters, but has no use for the slash.
  const takers = `input:not([type=checkbox])${event.key === "/" ? "" : ", select"}`;
  const typing = event.target instanceof Element && event.target.matches(takers);
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  ownerKey(event);
  const rows = [...root.querySelectorAll("a.finding")];
  const row = rows.indexOf(/** @type {Element} */ (document.activeElement));
  const target = { "/": root.querySelector("[type=search]"), j: rows[row + 1], k: rows[row - 1] }[event.key];
  if (target instanceof HTMLElement) {
    event.preventDefault();
    target.focus();
  }
}

addEventListener("redraw", draw);
addEventListener("resize", redraw);
addEventListener("keydown", pageKey);
systemIsDark.addEventListener("change", redraw);
document.addEventListener("visibilitychange", () => document.hidden || poll());
addEventListener("scroll", keepPlaceSoon);
addEventListener("click", ({ target }) => target instanceof Element && target.closest("a") && keepPlace());
history.scrollRestoration = "manual";
addEventListener("hashchange", () => {
  const before = state.view;
  readUrl();
  pointer.selected = "";
  draw();
  scrollTo(0, history.state?.scrollY ?? 0);
  if (state.view !== before) root.querySelector("main")?.focus({ preventScroll: true });
});
// A report of one incident opens on its timeline.
const incident = embedded.saved && !embedded.saved.workloads && embedded.saved.timelines[0];
if (incident && !location.hash)
  history.replaceState(null, "", timelineHref(incident.cluster, incident.namespace, incident.owner));
readUrl();
draw();
poll();
