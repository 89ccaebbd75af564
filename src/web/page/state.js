// What the page knows and where its user is. Views read this, and call `redraw` or `setParams` after a change.

/** @type {Embedded} */
export const embedded = JSON.parse(document.getElementById("embedded")?.textContent ?? "");

export const state = {
  /** The URL's fragment is `#/<view>/<id>?<params>`. */
  view: "",
  id: "",
  params: new URLSearchParams(),
  /** @type {"connecting" | "live" | "down" | "locked" | "saved"} */
  link: embedded.saved ? "saved" : "connecting",
  /** Why the link is down. */
  problem: "",
  /** When the daemon last answered, by the browser's clock. */
  updatedAt: 0,
  /** @type {FindingsReport | null} */
  report: embedded.saved?.report ?? null,
  /** @type {Status | null} */
  status: null,
  /** @type {WasteRow[] | null} */
  waste: embedded.saved?.waste ?? null,
  /** The last answer to a timeline query. @type {{query: string, value: Timeline | null, problem: string} | null} */
  timeline: null,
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

/** @param {string} view @param {Record<string, string | null> | URLSearchParams} params @param {string} id */
export function href(view, params = {}, id = "") {
  const pairs = params instanceof URLSearchParams ? [...params] : Object.entries(params);
  const query = new URLSearchParams(/** @type {string[][]} */ (pairs.filter(([, value]) => value))).toString();
  return `#/${view}${id && `/${encodeURIComponent(id)}`}${query && `?${query}`}`;
}

/** @param {string} name */
export function param(name) {
  return state.params.get(name) ?? "";
}

let urlTimer = 0;

/** Changes the view's parameters; an empty value removes one. @param {Record<string, string>} changes */
export function setParams(changes) {
  for (const [name, value] of Object.entries(changes)) state.params.set(name, value);
  // Browsers limit how often the URL may change, and zooming changes it with every frame.
  clearTimeout(urlTimer);
  const before = location.hash;
  urlTimer = setTimeout(() => {
    if (location.hash === before) history.replaceState(null, "", href(state.view, state.params, state.id));
  }, 80);
  redraw();
}

export function readUrl() {
  clearTimeout(urlTimer);
  const [, view = "", id = "", query = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  state.view = view;
  state.id = new URLSearchParams(`id=${id}`).get("id") ?? "";
  state.params = new URLSearchParams(query);
}

/** @param {string | null} id */
export function findingById(id) {
  return state.report?.findings.find((finding) => finding.id === id);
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
