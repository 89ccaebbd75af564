//! All that the engine knows about a cluster, and the loop that applies deadlines and observations to it.
//!
//! The rows are stored with their field names. A new field needs a default, and a table keeps its tag for good.

use std::{num::NonZeroU64, sync::Arc};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Options, Settings,
    case::Case,
    ledger::{Amounts, LocalQueue, Queue, Shapes},
    node::Node,
    rules::{
        controller::Kueue,
        evicted::Rounds,
        recreated::Cycles,
        writes::{Refusals, Storm},
    },
    sight::{Pulse, Sight},
    stats::Fact,
    table::{Cell, Journaled, Output, Set, Table},
    unit::Unit,
    waste::WasteKey,
};
use crate::model::{Observation, Sym, Time, TimelineRecord};

/// A 64-bit hash that stands for a name. It is the same in every process and release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Key(NonZeroU64);

impl Key {
    pub fn new(value: u64) -> Self {
        Self(NonZeroU64::new(value).unwrap_or(NonZeroU64::MIN))
    }

    pub fn get(self) -> u64 {
        self.0.get()
    }

    pub fn text(self, text: &str) -> Self {
        Self::new(xxh3_64_with_seed(text.as_bytes(), self.get()))
    }

    pub fn number(self, number: u64) -> Self {
        Self::new(xxh3_64_with_seed(&number.to_le_bytes(), self.get()))
    }
}

impl Default for Key {
    fn default() -> Self {
        Self(NonZeroU64::MIN)
    }
}

pub type NodeId = Key;
pub type UnitId = Key;
pub type CaseId = Key;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Timer {
    Unit(UnitId),
    Queue(Sym),
    Case(CaseId),
    Forget(NodeId),
    Storm(NodeId),
    Refusals(Key),
    Event(Key),
    Listing(u64),
    Outage,
    Waste(WasteKey),
    Lapse(Key),
}

macro_rules! state {
    ($($(#[$doc:meta])* $tag:literal $name:ident: $type:ty,)+) => {
        pub struct State {
            pub cluster: Sym,
            pub settings: Arc<Settings>,
            pub options: Options,
            pub now: Time,
            /// The clock is running on without records.
            pub coasting: bool,
            pub timeline: Output<TimelineRecord>,
            pub facts: Output<Fact>,
            /// Units that asked for their objects to be read.
            pub reads: Vec<UnitId>,
            /// Units that the present step changed.
            pub touched: Vec<UnitId>,
            pub shapes: Shapes,
            $($(#[$doc])* pub $name: $type,)+
        }

        impl State {
            pub fn new(cluster: Sym, settings: Arc<Settings>, options: Options) -> Self {
                Self {
                    cluster,
                    settings,
                    options,
                    now: Time::MIN,
                    coasting: false,
                    timeline: Output::default(),
                    facts: Output::default(),
                    reads: vec![],
                    touched: vec![],
                    shapes: Shapes::default(),
                    $($name: Default::default(),)+
                }
            }

            pub fn each_table(&mut self, mut visit: impl FnMut(u8, &mut dyn Journaled)) {
                $(visit($tag, &mut self.$name);)+
            }
        }
    };
}

state! {
    1 pulse: Cell<Pulse>,
    2 kueue: Cell<Kueue>,
    3 timers: Set<(Time, Timer)>,
    /// By `Kind::key`.
    4 sights: Table<u64, Sight>,
    /// When objects of a kind last came or went unseen in a namespace.
    5 lapses: Table<Key, super::sight::Lapse>,
    /// Each API server's latest heartbeat.
    6 beats: Table<Sym, Time>,
    7 nodes: Table<NodeId, Node>,
    /// The present holder of each name that has had several.
    8 holders: Table<Key, NodeId>,
    9 units: Table<UnitId, Unit>,
    /// The units that depend on an object other than the one they are named after.
    10 dependents: Set<(NodeId, UnitId)>,
    /// Each unit's gated pods and suspended Jobs, oldest first.
    11 held_back: Set<(UnitId, (Time, NodeId))>,
    12 queues: Table<Sym, Queue>,
    13 local_queues: Table<Key, LocalQueue>,
    /// ClusterQueues and their LocalQueues.
    14 feeders: Set<(Sym, Key)>,
    /// Each LocalQueue's Workloads that wait for quota, oldest first.
    15 waiting: Set<(Key, (Time, NodeId))>,
    /// The ledger by ClusterQueue and namespace.
    16 usage: Table<(Sym, Sym), Amounts>,
    /// Cohorts and their ClusterQueues.
    17 cohort_members: Set<(Sym, Sym)>,
    18 cohort_parents: Table<Sym, Sym>,
    /// Whether each flavor is constrained.
    19 flavors: Table<Sym, bool>,
    /// Whether each admission check is MultiKueue's.
    20 checks: Table<Sym, bool>,
    21 cases: Table<CaseId, Case>,
    /// Each owner's findings.
    22 owner_cases: Set<(NodeId, CaseId)>,
    /// ClusterQueues and their units with a firing leak.
    23 leaks: Set<(Sym, UnitId)>,
    24 cycles: Table<NodeId, Cycles>,
    25 rounds: Table<NodeId, Rounds>,
    26 storms: Table<NodeId, Storm>,
    27 refusals: Table<Key, Refusals>,
    /// Each Event's count so far, and when that last rose.
    28 events: Table<Key, (u32, Time)>,
    29 waste: Table<WasteKey, f64>,
    /// Each namespace's loose units that have live pods.
    30 loose: Set<(Sym, UnitId)>,
}

impl State {
    pub fn begin(&mut self, step: u64) {
        self.each_table(|_, table| table.begin(step));
        self.timeline.begin(step);
        self.facts.begin(step);
    }

    pub fn roll_back(&mut self, step: u64) {
        self.each_table(|_, table| table.roll_back(step));
        self.timeline.roll_back(step);
        self.facts.roll_back(step);
    }

    /// Applies an observation at `time`, which is later than its own if it came too late for its place.
    pub fn step(&mut self, time: Time, observation: &Observation) {
        self.take_pulse(time, &observation.what);
        self.advance(time);
        self.apply(observation);
        self.judge_touched();
    }

    /// Runs the deadlines up to `time`, each at its own time, so the result does not depend on what else was logged.
    pub fn advance(&mut self, time: Time) {
        while let Some(due) = self.timers.first().filter(|(at, _)| *at <= time).cloned() {
            self.timers.remove(&due);
            self.now = due.0;
            // Silence may start an alarm, but it proves nothing to be over.
            if self.coasting && !matches!(due.1, Timer::Unit(_)) {
                continue;
            }
            match due.1 {
                Timer::Unit(unit) => self.touch(unit),
                Timer::Queue(name) => self.review_queue(&name),
                Timer::Case(case) => self.review_case(case),
                Timer::Forget(node) => self.forget(node),
                Timer::Storm(node) => self.expire_storm(node),
                Timer::Refusals(key) => self.expire_refusals(key),
                Timer::Event(key) => self.expire_event(key),
                Timer::Listing(kind) => self.abandon_listing(kind),
                Timer::Outage => self.stop_explaining(),
                Timer::Waste(key) => drop(self.waste.remove(&key)),
                Timer::Lapse(key) => self.expire_lapse(key),
            }
            self.judge_touched();
        }
        self.now = time;
    }

    pub fn set_timer(&mut self, at: Time, timer: Timer) {
        self.timers.insert((at.max(self.now), timer));
    }

    /// Replaces the deadline `old` of a timer that has only one at a time.
    pub fn move_timer(&mut self, old: Option<Time>, new: Option<Time>, timer: Timer) {
        if let Some(at) = old {
            self.timers.remove(&(at, timer.clone()));
        }
        if let Some(at) = new {
            self.timers.insert((at, timer));
        }
    }
}
