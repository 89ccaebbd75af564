// Keeps the state fresh. The report and the status are polled; a view asks for whatever else it needs while it is drawn.

import { savedAnswer } from "./saved.js";
import { embedded, query, redraw, state, stored } from "./state.js";

const POLL_MS = 3000;
/** A hidden tab only keeps its title true. */
const HIDDEN_POLL_MS = 15_000;
const TIMEOUT_MS = 15_000;
const ANSWERS_KEPT = 40;

let token = stored("sessionStorage", "token");
let reportTag = "";
let pollTimer = 0;
/** Counts polls, so that a slow one cannot undo a later one. */
let round = 0;
/** By URL, the most recently used last. @type {Map<string, Asked<any> & {dueAt: number}>} */
const answers = new Map();

class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} route @param {Record<string, string>} headers */
async function request(route, headers = {}) {
  const prefix = location.origin + location.pathname.replace(/\/$/, "");
  const response = await fetch(`${prefix}/api/v1/${route}`, {
    headers: token ? { ...headers, Authorization: `Bearer ${token}` } : headers,
    cache: "no-store",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.ok || response.status === 304) return response;
  const body = await response.json().catch(() => null);
  throw new Refusal(response.status, body?.error ?? `It answered ${response.status}.`);
}

/** A slow answer is asked for less often, so that open pages cost the daemon little. @param {number} start @param {number} least */
function pauseAfter(start, least) {
  return Math.max(least, Math.min(5 * (performance.now() - start), 10 * POLL_MS));
}

/** A route's answer. One that has `rows` comes with the rows of all its pages. @param {string} route @param {Params} params */
async function load(route, params) {
  const whole = await (await request(`${route}?${query(params)}`)).json();
  while (whole.rows && whole.continue) {
    const page = await (await request(`${route}?${query({ ...params, continue: whole.continue })}`)).json();
    Object.assign(whole, { rows: whole.rows.concat(page.rows), continue: page.continue });
  }
  return whole;
}

/**
 * What is known of a route's answer. If that is nothing, or old, it is fetched and the page is drawn again.
 * A failure keeps the last value.
 * @template {keyof Routes} Route
 * @param {Route} route @param {Params} params @param {number} freshMs @returns {Asked<Routes[Route]>}
 */
export function ask(route, params, freshMs = POLL_MS - 500) {
  const url = `${route}?${query(params)}`;
  const asked = answers.get(url) ?? { value: null, status: 0, problem: "", dueAt: 0 };
  answers.delete(url);
  answers.set(url, asked);
  if (answers.size > ANSWERS_KEPT) answers.delete(answers.keys().next().value ?? "");
  if (asked.dueAt > performance.now() || (asked.status && document.hidden)) return asked;
  asked.dueAt = Number.POSITIVE_INFINITY;
  if (embedded.saved) {
    const value = savedAnswer(embedded.saved, route, params);
    return Object.assign(asked, { value, status: value ? 200 : 404 });
  }
  const start = performance.now();
  load(route, params)
    .then(
      (value) => Object.assign(asked, { value, status: 200, problem: "", dueAt: pauseAfter(start, freshMs) }),
      (error) => {
        const refusal = error instanceof Refusal ? error : new Refusal(503, "It does not answer.");
        const dueAt = pauseAfter(start, POLL_MS - 500);
        Object.assign(asked, { status: refusal.status, problem: refusal.message, dueAt });
      },
    )
    .then(() => {
      asked.dueAt += performance.now();
      redraw();
    });
  return asked;
}

/** Polls now, and again and again. Nothing that the user does delays it. */
export async function poll() {
  if (embedded.saved) return;
  clearTimeout(pollTimer);
  const mine = ++round;
  const start = performance.now();
  try {
    const [findings, status] = await Promise.all([
      request("findings", reportTag ? { "If-None-Match": reportTag } : {}),
      request("status").then((response) => response.json()),
    ]);
    const report = findings.status === 304 ? null : await findings.json();
    if (mine !== round) return;
    if (report) {
      state.report = report;
      reportTag = findings.headers.get("ETag") ?? "";
    }
    Object.assign(state, { status, link: "up", updatedAt: Date.now() });
  } catch (error) {
    if (mine !== round) return;
    const refusal = error instanceof Refusal ? error : null;
    state.link = refusal?.status === 401 || refusal?.status === 403 ? "locked" : "down";
    state.problem = state.link === "down" ? (refusal?.message ?? "") : token && "The daemon refused that token.";
  }
  redraw();
  if (state.link !== "locked")
    pollTimer = setTimeout(poll, pauseAfter(start, document.hidden ? HIDDEN_POLL_MS : POLL_MS));
}

/** @param {string} value */
export function signIn(value) {
  token = stored("sessionStorage", "token", value.trim());
  answers.clear();
  poll();
}
