// Keeps the state fresh: from the daemon's API, or from the document if it is a saved report.

import { embedded, findingById, param, redraw, state, stored } from "./state.js";

const POLL_MS = 3000;
const WASTE_POLL_MS = 30_000;
const TIMEOUT_MS = 20_000;

let token = stored("sessionStorage", "token");
let reportTag = "";
let wasteLoadedAt = 0;
let pollTimer = 0;
/** Counts refreshes, so that a slow one cannot undo a later one. */
let round = 0;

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

/** The owner that the URL asks for, as the API's query, or null. */
export function ownerQuery() {
  if (state.view === "timeline") {
    const names = ["cluster", "namespace", "kind", "name"].filter((name) => name !== "cluster" || param(name));
    return new URLSearchParams(names.map((name) => [name, param(name)]));
  }
  const finding = state.view === "finding" ? findingById(state.id) : undefined;
  if (!finding) return null;
  const { cluster, namespace, owner } = finding;
  return new URLSearchParams({ cluster, namespace: namespace ?? "", kind: owner.kind, name: owner.name });
}

/** @param {URLSearchParams} query @param {string} cluster @param {string | null} namespace @param {Owner} owner */
export function namesOwner(query, cluster, namespace, owner) {
  return (
    owner.name === query.get("name") &&
    (namespace ?? "") === query.get("namespace") &&
    owner.kind.toLowerCase() === query.get("kind")?.toLowerCase() &&
    cluster === (query.get("cluster") ?? cluster)
  );
}

/** @param {URLSearchParams} query @returns {Promise<{value: Timeline | null, problem: string}>} */
async function loadTimeline(query) {
  if (embedded.saved) {
    const value = embedded.saved.timelines.find((each) => namesOwner(query, each.cluster, each.namespace, each.owner));
    return { value: value ?? null, problem: "" };
  }
  try {
    return { value: await (await request(`timeline?${query}`)).json(), problem: "" };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { value: null, problem: error.status === 404 ? "" : error.message };
  }
}

/** Loads what only the current view needs. @param {number} mine */
async function loadView(mine) {
  const query = ownerQuery();
  if (query) {
    const answer = await loadTimeline(query);
    if (mine === round) state.timeline = { query: String(query), ...answer };
  } else if (state.view === "waste" && !embedded.saved && Date.now() - wasteLoadedAt > WASTE_POLL_MS) {
    state.waste = (await (await request("waste")).json()).rows;
    wasteLoadedAt = Date.now();
  }
}

/** @param {number} mine */
async function loadAll(mine) {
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
  Object.assign(state, { status, link: "live", updatedAt: Date.now() });
}

/** Refreshes now, and again and again. @param {"all" | "view"} what */
export async function refresh(what = "all") {
  clearTimeout(pollTimer);
  const mine = ++round;
  const start = performance.now();
  try {
    if (!embedded.saved && (what === "all" || !state.report)) await loadAll(mine);
    await loadView(mine);
  } catch (error) {
    if (mine !== round) return;
    const refusal = error instanceof Refusal ? error : null;
    state.link = refusal?.status === 401 || refusal?.status === 403 ? "locked" : "down";
    state.problem = state.link === "down" ? (refusal?.message ?? "") : token && "The daemon refused that token.";
  }
  redraw();
  if (mine !== round || embedded.saved || state.link === "locked") return;
  // A large report is asked for less often, so that open pages cost the daemon little.
  const pause = Math.min(Math.max(POLL_MS, 5 * (performance.now() - start)), 10 * POLL_MS);
  pollTimer = setTimeout(() => document.hidden || refresh(), pause);
}

/** @param {string} value */
export function signIn(value) {
  token = stored("sessionStorage", "token", value.trim());
  refresh();
}
