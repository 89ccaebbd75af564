// Times, amounts and names as people read them. All times are UTC, like the logs that they come from.

export const DAY = 86_400_000;

/** Milliseconds since 1970, keeping the microseconds that `Date` drops. @param {string} time */
export function instant(time) {
  const micros = /\.\d{3}(\d{1,3})/.exec(time)?.[1] ?? "0";
  return Date.parse(time) + Number(`0.${micros}`);
}

/** @param {number} at */
export function iso(at) {
  return new Date(Math.floor(at)).toISOString();
}

/** `08:08:07.416` @param {number} at */
export function clock(at) {
  return iso(at).slice(11, 23);
}

/** `2026-01-31 08:08:07` @param {string | null} time */
export function stamp(time) {
  return time ? iso(instant(time)).slice(0, 19).replace("T", " ") : "never";
}

/** `2026-01-31` @param {number} at */
export function date(at) {
  return iso(at).slice(0, 10);
}

/** `534 ms`, `4.2s`, `8m30s`, `3h05m`, `2d04h`, as in the summaries. @param {number} ms */
export function spoken(ms) {
  const seconds = Math.floor(Math.max(ms, 0) / 1000);
  /** @param {number} big @param {string} bigUnit @param {number} small @param {string} smallUnit */
  const pair = (big, bigUnit, small, smallUnit) =>
    `${Math.floor(big)}${bigUnit}${String(Math.floor(small)).padStart(2, "0")}${smallUnit}`;
  if (seconds < 1) return `${Math.round(Math.max(ms, 0))} ms`;
  if (seconds < 10) return `${(ms / 1000).toFixed(1)}s`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return pair(seconds / 60, "m", seconds % 60, "s");
  if (seconds < 86_400) return pair(seconds / 3600, "h", (seconds % 3600) / 60, "m");
  return pair(seconds / 86_400, "d", (seconds % 86_400) / 3600, "h");
}

const LARGE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SMALL = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} value */
export function figure(value) {
  return (Math.abs(value) >= 100 ? LARGE : SMALL).format(value);
}

const HUNDREDTHS = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

/** Hours or money, rounded as the commands round them. @param {number} value */
export function hundredths(value) {
  return value > 0 && value < 0.005 ? "<0.01" : HUNDREDTHS.format(value);
}

/** A text whose RFC 3339 times are written like the page's own. @param {string} text */
export function withStamps(text) {
  return text.replace(/\b(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(\.\d+)?Z/g, "$1 $2 UTC");
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
}

const ACCELERATOR =
  /(^|\/)(gpu|gpu\.shared|tpu|gaudi|i915|xe)$|^(nvidia\.com\/mig-|cloud-tpus\.google\.com\/|aws\.amazon\.com\/neuron)/;

/** Every accelerator counts as a GPU, as in the summaries. @param {string} resource */
export function isGpu(resource) {
  return ACCELERATOR.test(resource);
}

/** The choice of resource that stands for all accelerators together. */
export const ALL_GPUS = "gpu";

/** @param {string} choice @param {string} resource */
export function isChosen(choice, resource) {
  return choice === ALL_GPUS ? isGpu(resource) : resource === choice;
}

/** @template T @param {T[]} items @param {(item: T) => number} amountOf */
export function total(items, amountOf) {
  return items.reduce((sum, item) => sum + amountOf(item), 0);
}

/** @param {Quantities} quantities */
export function gpus(quantities) {
  return Object.entries(quantities).reduce((sum, [resource, value]) => sum + (isGpu(resource) ? value : 0), 0);
}

/** The unit that a resource is shown in, and its size in base units. @param {string} resource */
export function unitOf(resource) {
  if (/^(memory|ephemeral-storage|hugepages-.*)$/.test(resource)) return { unit: "GiB", size: 2 ** 30 };
  if (resource === "cpu") return { unit: "CPU", size: 1 };
  return { unit: isGpu(resource) ? "GPU" : resource, size: 1 };
}

/** `3 GPUs`, `6 GiB memory` @param {string} resource @param {number} value */
export function amount(resource, value) {
  const { unit, size } = unitOf(resource);
  if (size > 1) return `${figure(value / size)} ${unit} ${resource}`;
  return unit === resource ? `${figure(value)} ${unit}` : counted(value, unit);
}

/** GPUs first, since they cost the most. @param {string} a @param {string} b */
export function byWorth(a, b) {
  return Number(isGpu(b)) - Number(isGpu(a)) || a.localeCompare(b);
}

/** @param {Quantities} quantities @param {(resource: string, value: number) => string} say */
export function amounts(quantities, say = amount) {
  const resources = Object.keys(quantities).filter((resource) => quantities[resource] > 0);
  return resources.sort(byWorth).map((resource) => say(resource, quantities[resource]));
}

/** The most valuable part of the quantities, with all accelerators as one. @param {Quantities} quantities @param {(resource: string, value: number) => string} say */
export function chiefAmount(quantities, say = amount) {
  return gpus(quantities) > 0 ? say(ALL_GPUS, gpus(quantities)) : (amounts(quantities, say)[0] ?? "");
}

/** `1.50 GPU-hours` @param {string} resource @param {number} seconds */
export function resourceTime(resource, seconds) {
  const { unit, size } = unitOf(resource);
  return `${hundredths(seconds / size / 3600)} ${unit}-hours`;
}

/** An actor in a few words, for where the full name does not fit. @param {Entry} entry */
export function shortActor({ actor, actorClass, weight }) {
  if (!actor) return weight === "event" ? "Kubernetes Event" : "actor not seen";
  if (actorClass === "kueue") return "Kueue";
  if (actorClass === "garbage-collector") return "garbage collector";
  return actor.replace(/^system:node:/, "kubelet ").replace(/^system:(serviceaccount:[^:]*:)?/, "");
}

/** @param {string | null} namespace @param {string} name */
export function qualified(namespace, name) {
  return namespace ? `${namespace}/${name}` : name;
}
