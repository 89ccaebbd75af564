// Answers the views' questions from the data inside a saved report, as the daemon's routes would.

import { gpus, qualified } from "./format.js";
import { sameOwner } from "./state.js";

const LAST_PLACE = Number.MAX_SAFE_INTEGER;

/** @type {Record<string, (a: WorkloadRow, b: WorkloadRow) => number>} */
const SAVED_ORDERS = {
  gpus: (a, b) => gpus(b.requests) - gpus(a.requests),
  age: (a, b) => Date.parse(a.created ?? "") - Date.parse(b.created ?? ""),
  position: (a, b) => (a.wait?.position ?? LAST_PLACE) - (b.wait?.position ?? LAST_PLACE),
  priority: (a, b) => (b.priority ?? 0) - (a.priority ?? 0),
  evictions: (a, b) => (b.evictions ?? 0) - (a.evictions ?? 0),
  name: (a, b) => qualified(a.namespace, a.name).localeCompare(qualified(b.namespace, b.name)),
};

/** Whether each value is one that the parameter of its name allows. @param {Params} params @param {Record<string, unknown>} values */
function isAllowed(params, values) {
  return Object.entries(values).every(
    ([name, value]) => params[name]?.split(",").includes(String(value)) || !params[name],
  );
}

/** @param {WorkloadRow[]} all @param {Params} params @returns {WorkloadList} */
function savedWorkloads(all, params) {
  const search = params.q?.toLowerCase() ?? "";
  const workloads = all.filter(
    ({ cluster, namespace, clusterQueue, state, wait, name, owner }) =>
      isAllowed(params, { cluster, namespace, queue: clusterQueue, state, reason: wait?.reason }) &&
      `${namespace}/${name} ${namespace}/${owner?.name}`.includes(search),
  );
  return {
    workloads: workloads.sort(SAVED_ORDERS[params.sort ?? "name"]).slice(0, Number(params.limit)),
    total: workloads.length,
  };
}

/** Every owner, Workload and pod that the report names. @param {Saved} saved @returns {NameMatch[]} */
function savedNames({ timelines, workloads }) {
  const objects = [
    ...(workloads?.workloads ?? []).flatMap(({ cluster, namespace, name, owner }) =>
      owner ? [{ cluster, namespace, owner, kind: "Workload", name }] : [],
    ),
    ...timelines.flatMap(({ cluster, namespace, owner, entries }) =>
      entries.map(({ kind, name }) => ({ cluster, namespace, owner, kind, name })),
    ),
  ];
  const all = [
    ...objects.map((object) => ({ ...object, kind: object.owner.kind, name: object.owner.name })),
    ...objects,
  ];
  return [
    ...new Map(all.map((each) => [`${each.cluster} ${each.namespace} ${each.kind} ${each.name}`, each])).values(),
  ];
}

/** @type {NameMatch[] | undefined} */
let namesInReport;

/** @param {Saved} saved @param {keyof Routes} route @param {Params} params @returns {Routes[keyof Routes] | null} */
export function savedAnswer(saved, route, params) {
  namesInReport ??= savedNames(saved);
  switch (route) {
    case "timeline":
      return saved.timelines.find((timeline) => sameOwner(params, timeline)) ?? null;
    case "why": {
      const named = namesInReport.filter(({ cluster, namespace, kind, name }) =>
        isAllowed(params, { cluster, namespace, name: `${kind}/${name}` }),
      );
      const about = (/** @type {Timeline} */ timeline) =>
        named.some(({ cluster, namespace, owner }) =>
          sameOwner({ cluster, namespace, kind: owner.kind, name: owner.name }, timeline),
        );
      return { answers: saved.timelines.filter(about).flatMap(({ answer }) => answer ?? []) };
    }
    case "search": {
      const text = params.q?.toLowerCase() ?? "";
      const matches = namesInReport.filter(({ namespace, kind, name }) =>
        `${kind}/${name} ${namespace}/${name}`.toLowerCase().includes(text),
      );
      return { matches: matches.slice(0, Number(params.limit)) };
    }
    case "workloads":
      return saved.workloads && savedWorkloads(saved.workloads.workloads, params);
    case "usage":
      return (
        saved.usage && {
          ...saved.usage,
          rows: saved.usage.rows.filter(({ cluster, namespace, queue }) =>
            isAllowed(params, { cluster, namespace, queue }),
          ),
        }
      );
    case "waste":
      return saved.waste && { since: null, rows: saved.waste.filter(({ cluster }) => isAllowed(params, { cluster })) };
  }
}
