// The documents of the API, as far as the page reads them. `src/model` defines them.

type Quantities = Record<string, number>;

interface Owner {
  kind: string;
  name: string;
}

/** Anything that is about one owner. */
interface Owned {
  cluster: string;
  namespace: string | null;
  owner: Owner;
}

interface BlindSpot {
  cluster: string;
  causes: string[];
  why: string;
  fix: string;
}

interface Evidence {
  time: string;
  actor: string | null;
  what: string;
  object: string;
  auditID: string | null;
}

interface Step {
  kind: "check" | "advice" | "action";
  purpose: string;
  command: string | null;
  destroys: string | null;
}

interface Finding {
  id: string;
  kind: string;
  cause: string;
  state: "pending" | "firing" | "resolved";
  outcome: string | null;
  severity: string;
  confidence: string;
  cluster: string;
  namespace: string | null;
  clusterQueue: string | null;
  owner: Owner;
  workloads: string[];
  count: number;
  actor: string | null;
  submitter: string | null;
  reason: { type: string; text: string } | null;
  flavors: string[];
  preemptors: string[];
  ignored: { rule: number; until: string | null } | null;
  related: string[];
  explainedBy: string | null;
  since: string;
  firedAt: string | null;
  resolvedAt: string | null;
  held: Quantities;
  wastedSeconds: Quantities;
  blocked: string[];
  blockedCount: number;
  summary: string;
  steps: Step[];
  knownIssue: { title: string; url: string; fixedIn: string | null } | null;
  evidence: Evidence[];
}

interface Queue {
  cluster: string;
  name: string;
  cohort: string | null;
  held: Quantities;
  leaked: Quantities;
  nominal: Quantities | null;
  waiting: string[];
  waitingCount: number;
  quota: QuotaRow[];
  complete: boolean;
  active: boolean | null;
  inactiveReason: string | null;
  namespaces: string[];
}

/** The quota of one flavor. What is unknown is `null`. */
interface Share {
  flavor: string;
  nominal: number | null;
  held: number;
  working: number | null;
  leaked: number;
  borrowed: number | null;
  lent: number | null;
}

interface QuotaRow extends Share {
  resource: string;
}

interface Cohort {
  cluster: string;
  name: string;
  parent: string | null;
  cycle: boolean;
  quota: QuotaRow[];
}

/** A queue, or a cohort with all that is below it. */
interface Branch {
  cluster: string;
  name: string;
  queue?: Queue;
  cohort?: Cohort;
  children: Branch[];
  shares: Share[];
  complete: boolean;
  waiting: number;
  /** Decides the order: the largest comes first. */
  weight: number[];
}

interface WorkloadRow {
  cluster: string;
  namespace: string;
  name: string;
  owner: Owner | null;
  submitter: string | null;
  localQueue: string | null;
  clusterQueue: string | null;
  priority: number | null;
  state: string;
  since: string | null;
  created: string | null;
  requests: Quantities;
  held: Quantities;
  flavors: string[];
  pods: Record<"wanted" | "running" | "pending" | "failing" | "gated" | "stopping", number> | null;
  pendingCheck: string | null;
  evictions: number | null;
  findings: string[];
  preemptedBy: { workload: string | null; owner: Owner | null } | null;
  wait: {
    reason: string;
    short: { flavor: string; resource: string; amount: number }[];
    position: number | null;
  } | null;
}

interface WorkloadList {
  workloads: WorkloadRow[];
  total: number;
}

interface Rival {
  namespace: string | null;
  owner: Owner | null;
  amounts: Quantities;
  leaks: boolean;
}

interface Answer extends Owned {
  sentences: string[];
  standing: string;
  workload: WorkloadRow | null;
  queue: { ahead: Rival[]; holders: Rival[] } | null;
  preempted: Rival[];
}

interface NameMatch extends Owned {
  kind: string;
  name: string;
}

type UsageState = "running" | "checks" | "noPod" | "pending" | "failing" | "stopping" | "unknown";

type UsageSeconds = Record<UsageState | "held" | "discarded" | "waited" | "idle", number | null>;

interface UsageRow {
  day?: string;
  resource: string;
  cost: number | null;
  seconds: UsageSeconds;
  [group: string]: unknown;
}

interface Usage {
  since: string | null;
  currency: string | null;
  rows: UsageRow[];
}

interface FindingsReport {
  findings: Finding[];
  queues: Queue[];
  cohorts: Cohort[];
  blindSpots: BlindSpot[];
  redacted?: boolean;
  input: {
    records: number;
    used: number;
    duplicates: number;
    unreadable: number;
    from: string | null;
    to: string | null;
    snapshots: { path: string; time: string; timeFrom: string }[];
  };
}

interface Entry {
  time: string;
  lane: number;
  role: "owner" | "child" | "workload" | "pod";
  kind: string;
  name: string;
  what: string;
  state: string | null;
  weight: "routine" | "event" | "change";
  actor: string | null;
  actorClass: string;
  auditID: string | null;
}

interface Timeline {
  cluster: string;
  namespace: string;
  owner: Owner;
  until: string | null;
  entries: Entry[];
  answer?: Answer | null;
  findings: Finding[];
}

interface WasteRow {
  day: string;
  cluster: string;
  namespace: string;
  queue: string;
  flavor: string;
  cause: string;
  resource: string;
  seconds: number;
}

interface Status {
  release: string;
  now: string;
  clusters: { name: string; clock: string | null; catchingUp: boolean; behind: boolean; objects: number }[];
  apiServers: { cluster: string; lease: string; silent: boolean }[];
  sources: {
    cluster: string;
    source: string;
    state: string;
    detail: string | null;
    records: number;
    unreadable: number;
    lastRecordAt: string | null;
    lagSeconds: number | null;
  }[];
  receivers: {
    name: string;
    failing: boolean;
    lastError: string | null;
    behind: boolean;
    pending: number;
    delivered: number;
    failed: number;
    dropped: number;
  }[];
  store: { durable: boolean; sizeBytes: number; error: string | null };
}

/** What the document itself holds. Only a saved report has `saved`. */
interface Embedded {
  runbook: Record<string, string>;
  saved: Saved | null;
}

interface Saved {
  report: FindingsReport;
  timelines: Timeline[];
  waste: WasteRow[] | null;
  workloads: WorkloadList | null;
  usage: Usage | null;
}

/** The routes that views ask, with their answers. */
interface Routes {
  timeline: Timeline;
  waste: { since: string | null; rows: WasteRow[] };
  workloads: WorkloadList;
  why: { answers: Answer[] };
  search: { matches: NameMatch[] };
  usage: Usage;
}

type Params = Record<string, string | null | undefined>;

interface Asked<T> {
  /** The last answer that came. */
  value: T | null;
  /** The HTTP status of the latest attempt, or 0 before the first has ended. */
  status: number;
  /** Why the latest attempt failed. */
  problem: string;
}

/** A stretch of time, in milliseconds since 1970 with a fraction. */
interface Span {
  from: number;
  to: number;
}

/** An entry, placed on its lane. */
interface Mark {
  entry: Entry;
  at: number;
  lane: Lane;
  /** Tells it from the timeline's other marks, also after an update. */
  key: string;
  /** Whether the chosen finding cites it. */
  cited: boolean;
  /** The lane's latest change before it. */
  previous: Mark | undefined;
}

interface Lane {
  role: Entry["role"];
  title: string;
  name: string;
  marks: Mark[];
  states: (Span & { state: string })[];
}

interface Story {
  lanes: Lane[];
  marks: Mark[];
  findings: Finding[];
  /** Where open lanes end. */
  until: number;
  whole: Span;
}

type Child = Node | string | number | false | null | undefined | Child[];

type Handlers = { [Type in keyof HTMLElementEventMap]?: (event: HTMLElementEventMap[Type]) => void };

interface Attributes {
  on?: Handlers;
  [name: string]: string | number | boolean | null | undefined | Handlers;
}
