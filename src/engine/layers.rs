//! Holds the layers, and passes each observation and deadline through them.

use std::sync::Arc;

use super::{
    cluster::{Cluster, JobId, Timelines, Transitions},
    findings::{Alerts, Findings},
    order::Replay,
    output::{Counter, DeedWriter, IdleQuota, PastWaits, Reader, TimelineWriter, UsageLedger},
    rules::{Context, Rules, Settings},
    undo::{Tables, tables},
};
use crate::model::{Observation, Origin, Sym, Time, What, WriteTrace};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The caller feeds observations in `sort_key` order, so nothing is kept for reordering. Such an engine only
    /// reports: it gives no alerts, statistics or checkpoints.
    pub sorted: bool,
    /// Changes are tracked for `checkpoint`.
    pub durable: bool,
    /// A leak waits for its `ReadRequest` to be answered before it fires as confirmed.
    pub verify: bool,
    pub timelines: Timelines,
    /// Usage is accounted for. Someone must then call `poll_usage` now and then.
    pub usage: bool,
    /// What `top` counts is noted, for `poll_deeds`.
    pub deeds: bool,
}

pub struct Layers {
    pub settings: Arc<Settings>,
    pub options: Options,
    pub cluster: Cluster,
    pub rules: Rules,
    pub findings: Findings,
    pub timelines: TimelineWriter,
    pub usage: UsageLedger,
    pub idle_quota: IdleQuota,
    pub deeds: DeedWriter,
    pub past_waits: PastWaits,
    pub counter: Counter,
    /// What was passed on cannot be taken back, so this is not journaled.
    pub alerts: Alerts,
    /// Buffers that are empty between calls.
    transitions: Transitions,
    touched: Vec<JobId>,
}

tables!(Layers { parts { cluster, rules, findings, timelines, usage, idle_quota, deeds, past_waits, counter } });

impl Layers {
    pub fn new(name: Sym, settings: Arc<Settings>, options: Options) -> Self {
        Self {
            settings,
            cluster: Cluster::new(name, options.timelines.clone()),
            rules: Rules::default(),
            findings: Findings::new(options.verify),
            timelines: TimelineWriter::default(),
            usage: UsageLedger::default(),
            idle_quota: IdleQuota::default(),
            deeds: DeedWriter::default(),
            past_waits: PastWaits::default(),
            counter: Counter::default(),
            alerts: Alerts::default(),
            options,
            transitions: Transitions::default(),
            touched: vec![],
        }
    }

    pub fn reader(&self) -> Reader<'_> {
        let cx = Context { cluster: &self.cluster, settings: &self.settings };
        Reader { cx, rules: &self.rules, findings: &self.findings }
    }

    /// Runs the deadlines up to `time`, each at its own time, so that the result does not depend on what else was logged.
    pub fn advance(&mut self, time: Time) {
        while let Some(due) = self.next_deadline().filter(|due| *due <= time) {
            self.set_clock(due.max(self.cluster.now()));
            self.run_deadline();
            self.pass_transitions(&Origin::List, None);
            self.judge_touched();
        }
        self.set_clock(time);
    }

    /// Judges the jobs that a round has not reached yet.
    pub fn finish_round(&mut self) {
        while self.cluster.hurry_round() {
            self.judge_touched();
        }
    }

    fn set_clock(&mut self, now: Time) {
        if self.options.usage && !self.cluster.is_coasting() {
            self.idle_quota.sample(&self.cluster, now);
        }
        self.cluster.set_clock(now);
        if !self.cluster.is_coasting() {
            self.cluster.expire();
            self.rules.expire(now);
            self.findings.expire(now);
            self.past_waits.expire(now);
        }
    }

    fn next_deadline(&self) -> Option<Time> {
        // While coasting, a finding may fire as suspected, but nothing may expire, since records may yet come.
        if self.cluster.is_coasting() {
            return self.findings.next_job_deadline();
        }
        let (cluster, findings) = (&self.cluster, &self.findings);
        let all = [
            findings.next_job_deadline(),
            cluster.quota().next_review(),
            findings.next_deadline(),
            cluster.next_deadline(),
        ];
        all.into_iter().flatten().min()
    }

    /// Runs one deadline that has come. At one instant, jobs are judged before anything is dropped.
    fn run_deadline(&mut self) {
        if let Some(job) = self.findings.pop_due_job(self.cluster.now()) {
            self.cluster.touch(job);
        } else if let Some(queue) = self.cluster.begin_queue_review() {
            self.review_queue(&queue);
        } else if let Some(root) = self.cluster.review_tree() {
            let again = self.findings.weigh_leaks(Context { cluster: &self.cluster, settings: &self.settings }, &root);
            again.into_iter().for_each(|due| self.cluster.review_tree_by(root.clone(), due));
        } else if !self.findings.run_deadline(Context { cluster: &self.cluster, settings: &self.settings }) {
            self.cluster.run_deadline();
        }
    }

    /// Judges again the jobs whose verdict depends on a queue that has changed.
    fn review_queue(&mut self, queue: &Sym) {
        self.findings.leaking_jobs(queue).for_each(|job| self.cluster.touch(job));
        self.judge_touched();
        let has_leaks = self.findings.leaking_jobs(queue).next().is_some();
        self.cluster.end_queue_review(queue, has_leaks);
    }

    /// Gives the cluster's latest transitions to the other layers. The evidence comes first, so that a rule that
    /// fires on a transition has it in its finding.
    fn pass_transitions(&mut self, origin: &Origin, write: Option<WriteTrace>) {
        self.cluster.take_transitions(&mut self.transitions);
        let cx = Context { cluster: &self.cluster, settings: &self.settings };
        for (act, transition) in self.transitions.drain(origin) {
            self.findings.observe(cx, act, write, &transition);
            self.rules.observe(cx, act, &transition, &mut self.findings);
            self.timelines.observe(cx.cluster, act, write, &transition);
            self.usage.observe(cx.cluster, act, &transition);
            self.past_waits.observe(cx.cluster, act, &transition);
            if self.options.deeds {
                self.deeds.observe(cx.cluster, act, &transition);
            }
            if !self.options.sorted {
                self.counter.observe(cx.cluster, act, &transition);
            }
        }
    }

    fn judge_touched(&mut self) {
        let mut touched = std::mem::take(&mut self.touched);
        loop {
            self.cluster.take_touched(&mut touched);
            // Half a list would read as objects gone missing. Every job is judged when the list ends.
            if touched.is_empty() || self.cluster.coverage().is_listing() {
                break;
            }
            for job in touched.drain(..) {
                let cx = Context { cluster: &self.cluster, settings: &self.settings };
                let is_claimed = self.findings.judge(cx, &mut self.rules, job);
                // While coasting, nobody knows what the pods are doing, so no usage is booked.
                if self.options.usage && !self.cluster.is_coasting() {
                    self.usage.meter(cx, &self.findings, job);
                }
                if !is_claimed {
                    self.cluster.retire_if_empty(job);
                }
            }
            self.pass_transitions(&Origin::List, None);
        }
        touched.clear();
        touched.shrink_to(64);
        self.touched = touched;
        self.findings.take_resized().into_iter().for_each(|queue| self.cluster.review_tree_of(queue));
        for (root, due) in self.findings.weigh_new_leaks(Context { cluster: &self.cluster, settings: &self.settings }) {
            self.cluster.review_tree_by(root, due);
        }
    }
}

impl Replay for Layers {
    fn apply(&mut self, time: Time, observation: &Observation) {
        self.cluster.note_source(time, &observation.what);
        self.advance(time);
        self.cluster.apply(observation);
        match &observation.what {
            What::Change(change) => self.pass_transitions(&change.origin, WriteTrace::of(change)),
            _ => self.pass_transitions(&Origin::Watch, None),
        }
        if observation.what.is_audited() || observation.what == What::WatchTick {
            self.rules.review(Context { cluster: &self.cluster, settings: &self.settings }, &mut self.findings);
        }
        self.judge_touched();
    }

    fn begin(&mut self, step: u64) {
        self.each_table(&mut |mut table| table.journaled().begin(step));
    }

    fn roll_back(&mut self, step: u64, clock: Time) {
        self.each_table(&mut |mut table| table.journaled().roll_back(step));
        self.cluster.set_coasting(false);
        self.cluster.set_clock(clock);
    }

    fn settle(&mut self, step: u64) {
        let durable = self.options.durable;
        self.each_table(&mut |mut table| {
            let is_saved = durable && table.is_stored();
            table.journaled().settle(step, is_saved);
        });
        self.counter.settle(step);
    }

    fn note_changes_since(&mut self, step: u64) {
        self.alerts.touch(self.findings.changed_since(step));
    }

    fn has_watch(&self) -> bool {
        self.cluster.coverage().sources().watch_last.is_some()
    }

    fn has_audit_log(&self) -> bool {
        self.cluster.coverage().sources().audit_first.is_some()
    }

    fn has_heartbeats(&self) -> bool {
        self.cluster.coverage().sources().heartbeat_last.is_some()
    }
}
