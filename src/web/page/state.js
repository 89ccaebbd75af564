// What the page knows and where its user is. Views read this, and call `redraw` or `setParams` after a change.

/** @type {Embedded} */
export const embedded = JSON.parse(document.getElementById("embedded")?.textContent ?? "");

export const state = {
  /** The URL's fragment is `#/<view>/<id>?<params>`. */
  view: "",
  id: "",
  params: new URLSearchParams(),
  /** @type {"connecting" | "up" | "down" | "locked" | "saved"} */
  link: embedded.saved ? "saved" : "connecting",
  /** Why the link is down. */
  problem: "",
  /** When the daemon last answered, by the browser's clock. */
  updatedAt: 0,
  /** @type {FindingsReport | null} */
  report: embedded.saved?.report ?? null,
  /** @type {Status | null} */
  status: null,
  /** The room that the view's chart has, in pixels. */
  chartWidth: 900,
};

let drawQueued = false;

/** Draws the page once, after the current handler. */
export function redraw() {
  if (drawQueued) return;
  drawQueued = true;
  queueMicrotask(() => {
    drawQueued = false;
    dispatchEvent(new Event("redraw"));
  });
}

/** A query without its empty values. @param {Params} params */
export function query(params) {
  return String(new URLSearchParams(/** @type {string[][]} */ (Object.entries(params).filter(([, value]) => value))));
}

/** @param {string} view @param {Params} params @param {string} id */
export function href(view, params = {}, id = "") {
  return `#/${view}${id && `/${encodeURIComponent(id)}`}${query(params) && `?${query(params)}`}`;
}

/** The URL's parameters: those that are named, or else all. @param {string[]} names @returns {Params} */
export function currentParams(...names) {
  return Object.fromEntries([...state.params].filter(([name]) => !names.length || names.includes(name)));
}

/** @param {string} name */
export function param(name) {
  return state.params.get(name) ?? "";
}

let urlTimer = 0;
let urlRead = "";

/** Writes the parameters and the scroll position into the history's current entry, for the way back. */
export function keepPlace() {
  clearTimeout(urlTimer);
  if (location.hash !== urlRead) return;
  history.replaceState({ scrollY }, "", href(state.view, currentParams(), state.id));
  urlRead = location.hash;
}

/** Browsers limit how often the URL may change, and zooming and scrolling change it with every frame. */
export function keepPlaceSoon() {
  clearTimeout(urlTimer);
  urlTimer = setTimeout(keepPlace, 80);
}

/** Changes the view's parameters; an empty value removes one. @param {Record<string, string>} changes */
export function setParams(changes) {
  for (const [name, value] of Object.entries(changes)) state.params.set(name, value);
  keepPlaceSoon();
  redraw();
}

export function readUrl() {
  clearTimeout(urlTimer);
  urlRead = location.hash;
  const [, view = "", id = "", query = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  state.view = view;
  state.id = new URLSearchParams(`id=${id}`).get("id") ?? "";
  state.params = new URLSearchParams(query);
}

/** @param {string | null} id */
export function findingById(id) {
  return state.report?.findings.find((finding) => finding.id === id);
}

/** Whether something is about the owner that the parameters name. @param {Params} params @param {Owned} owned */
export function sameOwner(params, { cluster, namespace, owner }) {
  return (
    owner.name === params.name &&
    (namespace ?? "") === (params.namespace ?? "") &&
    owner.kind.toLowerCase() === params.kind?.toLowerCase() &&
    cluster === (params.cluster || cluster)
  );
}

/**
 * Reads or writes the browser's storage, which privacy settings can forbid.
 * @param {"localStorage" | "sessionStorage"} area @param {string} name @param {string} [value]
 */
export function stored(area, name, value) {
  try {
    if (value !== undefined) window[area].setItem(`kueuewatch.${name}`, value);
    return window[area].getItem(`kueuewatch.${name}`) ?? "";
  } catch {
    return value ?? "";
  }
}
