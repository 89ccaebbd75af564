// Arranges the report's queues and cohorts as trees, and adds up their quota by flavor.

import { isChosen, isGpu, total } from "./format.js";

/** A sum is unknown if one of its parts is. @param {Share[]} shares @param {Exclude<keyof Share, "flavor">} field */
function sumOf(shares, field) {
  return shares.some((share) => (share[field] ?? null) === null) ? null : total(shares, (share) => share[field] ?? 0);
}

/** @param {Share[]} shares @returns {Share[]} one for each flavor */
function byFlavor(shares) {
  return [...Map.groupBy(shares, ({ flavor }) => flavor)].map(([flavor, same]) => ({
    flavor,
    nominal: sumOf(same, "nominal"),
    held: sumOf(same, "held") ?? 0,
    working: sumOf(same, "working"),
    leaked: sumOf(same, "leaked") ?? 0,
    borrowed: sumOf(same, "borrowed"),
    lent: sumOf(same, "lent"),
  }));
}

/** @param {QuotaRow[]} rows @param {string} resource */
function sharesOf(rows, resource) {
  return byFlavor(rows.filter((row) => isChosen(resource, row.resource) && (row.nominal || row.held)));
}

/** Leaked GPUs, other leaks, waiting Workloads and held GPUs, in the order in which they decide. @param {Queue} queue */
function weightOf({ leaked, waitingCount, held }) {
  const part = (/** @type {Quantities} */ all, /** @type {(name: string) => boolean} */ test) =>
    total(Object.keys(all).filter(test), (name) => all[name]);
  return [part(leaked, isGpu), leaked.cpu ?? 0, waitingCount, part(held, isGpu)];
}

/** @param {Branch} a @param {Branch} b */
function worstFirst(a, b) {
  return a.weight.map((value, index) => b.weight[index] - value).find(Boolean) ?? a.name.localeCompare(b.name);
}

/**
 * The trees of one cluster, the worst branch first at every level. A queue with no cohort is a tree by itself.
 * @param {string} cluster @param {Queue[]} queues @param {Cohort[]} cohorts @param {string} resource
 */
function treesOf(cluster, queues, cohorts, resource) {
  const objects = new Map(cohorts.map((cohort) => [cohort.name, cohort]));
  const parentOf = (/** @type {string} */ name) => (objects.get(name)?.cycle ? "" : (objects.get(name)?.parent ?? ""));
  const names = new Set([
    ...queues.map(({ cohort }) => cohort),
    ...cohorts.flatMap(({ name, parent }) => [name, parent]),
  ]);
  const cohortsUnder = Map.groupBy(
    [...names].flatMap((name) => name ?? []),
    parentOf,
  );
  const queuesUnder = Map.groupBy(queues, ({ cohort }) => cohort ?? "");
  /** @param {Queue} queue @returns {Branch} */
  const leaf = (queue) => {
    const shares = sharesOf(queue.quota, resource);
    return {
      cluster,
      name: queue.name,
      queue,
      children: [],
      shares,
      complete: queue.complete,
      waiting: queue.waitingCount,
      weight: weightOf(queue),
    };
  };
  /** @param {string} name @returns {Branch} */
  const fork = (name) => {
    const [children, cohort] = [under(name), objects.get(name)];
    const own = sharesOf(cohort?.quota ?? [], resource);
    const nominal = own.map((share) => ({ ...share, held: 0, working: 0, leaked: 0 }));
    const shares = byFlavor([...nominal, ...children.flatMap((child) => child.shares)]).map((share) => {
      // What its members lend each other stays inside it.
      const { borrowed = 0, lent = 0 } = own.find(({ flavor }) => flavor === share.flavor) ?? {};
      return { ...share, borrowed, lent };
    });
    const weight = [0, 1, 2, 3].map((index) => total(children, (child) => child.weight[index]));
    const complete = children.every((child) => child.complete);
    return {
      cluster,
      name,
      cohort,
      children,
      shares,
      complete,
      waiting: total(children, (child) => child.waiting),
      weight,
    };
  };
  /** @param {string} name @returns {Branch[]} */
  const under = (name) =>
    [...(cohortsUnder.get(name) ?? []).map(fork), ...(queuesUnder.get(name) ?? []).map(leaf)].sort(worstFirst);
  return under("");
}

/** Every queue with the cohorts above it, in the order in which the trees are drawn. @param {Queue[]} queues @param {Cohort[]} cohorts @param {string} resource */
export function queuePaths(queues, cohorts, resource) {
  const trees = [...Map.groupBy(queues, ({ cluster }) => cluster)].flatMap(([cluster, own]) =>
    treesOf(
      cluster,
      own,
      cohorts.filter((cohort) => cohort.cluster === cluster),
      resource,
    ),
  );
  /** @param {Branch} branch @returns {Branch[][]} */
  const paths = (branch) =>
    branch.children.length ? branch.children.flatMap(paths).map((path) => [branch, ...path]) : [[branch]];
  return trees.sort(worstFirst).flatMap(paths);
}
