//! Puts an answer into words. Only its fields are used, so a name that is hidden in them is hidden in the words too.

mod phrases;
mod wait;

use std::time::Duration;

use phrases::{amounts, job, listed, pods, preemptor, rival};

use crate::model::{
    Answer, Cause, Entry, Filter, Finding, FindingKind, LaneRole, LaneState, Standing, State, Time, Timeline, Unseen,
    WorkloadRow, WorkloadState, spoken,
};

/// Any healthy job has a pending finding for a moment, when it starts or stops.
const WORTH_TELLING: Duration = Duration::from_secs(30);

/// Whether an owner that the engine has forgotten may have been in the selected queue. A timeline says where it was admitted.
pub fn was_in_queue(timeline: &Timeline, filter: &Filter) -> bool {
    let admitted = timeline.entries.iter().filter_map(|entry| entry.what.strip_prefix(Entry::ADMITTED_TO));
    let of_findings = timeline.findings.iter().filter_map(|finding| finding.cluster_queue.as_deref());
    admitted.chain(of_findings).chain([""]).any(|queue| filter.has_queue(queue))
}

/// The answer for an owner that the engine has forgotten, from its timeline.
pub fn from_timeline(timeline: &Timeline) -> Answer {
    let own = timeline.entries.iter().rev().find(|entry| entry.role == LaneRole::Owner && entry.state.is_some());
    let deleted = own.filter(|entry| entry.state == Some(LaneState::Gone));
    Answer {
        cluster: timeline.cluster.clone(),
        namespace: timeline.namespace.clone(),
        owner: timeline.owner.clone(),
        at: timeline.until.unwrap_or_default(),
        standing: if deleted.is_some() { Standing::Deleted } else { Standing::Forgotten },
        since: deleted.or(timeline.entries.last()).map(|entry| entry.time),
        findings: timeline.findings.iter().filter(|finding| finding.needs_attention()).cloned().collect(),
        ..Answer::default()
    }
}

pub fn word(answer: &mut Answer) {
    let mut words = Words { answer, sentences: vec![], help: None };
    match &answer.workload {
        Some(workload) => words.workload(workload),
        None => words.standing(),
    }
    answer.sentences = words.finish();
}

struct Words<'a> {
    answer: &'a Answer,
    sentences: Vec<String>,
    /// What would help. It is said near the end.
    help: Option<String>,
}

impl Words<'_> {
    fn say(&mut self, sentence: impl Into<String>) {
        self.sentences.push(sentence.into());
    }

    fn advise(&mut self, help: impl Into<String>) {
        self.help = Some(help.into());
    }

    fn subject(&self) -> String {
        job(&self.answer.namespace, &self.answer.owner)
    }

    fn misses(&self, what: Unseen) -> bool {
        self.answer.unseen.contains(&what)
    }

    fn ago(&self, time: Option<Time>) -> String {
        time.map(|time| format!(" {} ago", spoken(self.answer.at.since(time)))).unwrap_or_default()
    }

    /// ` for 4m10s, since 17:02:03 UTC`.
    fn lasting(&self, since: Option<Time>) -> String {
        let Some(since) = since else { return String::new() };
        let format = if since.day() == self.answer.at.day() { "%H:%M:%S" } else { "%Y-%m-%d %H:%M" };
        format!(" for {}, since {} UTC", spoken(self.answer.at.since(since)), since.utc().format(format))
    }

    fn standing(&mut self) {
        let (subject, ago) = (self.subject(), self.ago(self.answer.since));
        match self.answer.standing {
            Standing::Ended => {
                let ended = if ago.is_empty() { "has ended" } else { "ended" };
                self.say(format!("{subject} {ended}{ago}, and neither holds quota nor waits for any."));
            }
            Standing::Deleted => self.say(format!("{subject} was deleted{ago}.")),
            Standing::Forgotten => self.say(format!("{subject} was last seen{ago}.")),
            Standing::Paused => {
                let lasting = self.lasting(self.answer.since);
                self.say(format!("{subject} has been suspended or scaled to zero{lasting}, so it has no Workload."));
                self.advise("resume it, or scale it up");
            }
            Standing::Queued | Standing::NoWorkload if self.misses(Unseen::Workloads) => {
                self.say(format!("{subject} exists, but whether it has a Workload cannot be seen."));
            }
            Standing::Queued | Standing::NoWorkload => {
                self.say(format!("{subject} has no unfinished Workload, so it is in no queue."));
                self.advise("read its Events, where Kueue says why it cannot create a Workload");
            }
            Standing::NotQueued => {
                self.say(format!("{subject} has no queue label and no Workload, so Kueue does not hold it back."));
            }
        }
    }

    fn workload(&mut self, workload: &WorkloadRow) {
        let Answer { workload_count, waiting_count, .. } = *self.answer;
        let mut subject = self.subject();
        if workload_count > 1 {
            self.say(format!("{subject} has {workload_count} unfinished Workloads, {waiting_count} of them waiting."));
            subject = format!("Workload {}", workload.name);
        }
        let lasting = self.lasting(workload.since);
        let flavors = Some(listed(&workload.flavors, "and")).filter(|names| !names.is_empty());
        let flavors = flavors.map(|names| format!(" of flavor {names}")).unwrap_or_default();
        let queue = workload.cluster_queue.as_ref().map(|name| format!(" in ClusterQueue {name}")).unwrap_or_default();
        let holds = format!("It holds {}{flavors}{queue}.", amounts(&workload.held));
        match workload.state {
            WorkloadState::Unknown => self.say(format!("{subject} has a Workload, but its state cannot be seen.")),
            WorkloadState::Waiting => {
                self.say(format!(
                    "{subject} has been waiting{lasting}. It asks for {}{queue}.",
                    amounts(&workload.requests)
                ));
            }
            WorkloadState::Reserved => {
                let check = workload.pending_check.as_ref().map(|name| format!("admission check {name}"));
                let check = check.unwrap_or("its admission checks".into());
                self.say(format!("{subject} has been waiting for {check}{lasting}. {holds}"));
                self.advise("look at the check's message in the Workload's status, and at the controller behind it");
            }
            WorkloadState::Admitted | WorkloadState::Running => {
                self.say(format!("{subject} has been admitted{lasting}. {holds}"));
                self.sentences.extend(workload.pods.map(pods));
                if workload.pods.is_some_and(|pods| pods.pending + pods.failing > 0 || pods.running == 0) {
                    self.advise("Kueue has done its part, so read the Events of the job and its pods");
                }
            }
            WorkloadState::Evicted => {
                self.say(format!("{subject} was evicted{}, and is stopping. {holds}", self.ago(workload.since)));
                self.sentences.extend(workload.pods.map(pods));
            }
        }
        if let Some((wait, around)) = workload.wait.as_ref().zip(self.answer.queue.as_ref()) {
            self.wait(workload, wait, around);
        }
        self.evictions(workload);
    }

    fn evictions(&mut self, workload: &WorkloadRow) {
        if let Some(preemption) = &workload.preempted_by {
            self.say(format!("It was last preempted{} {}.", self.ago(preemption.time), preemptor(preemption)));
        }
        let reason = self.answer.eviction_reason.as_ref().filter(|reason| **reason != "Preempted");
        // A finding counts all of the owner's evictions. A second number, for one Workload, would only confuse.
        let is_counted = self.answer.findings.iter().any(|finding| finding.cause == Cause::EvictedRepeatedly);
        match (reason, workload.evictions.unwrap_or(0)) {
            (Some(reason), count) if count <= 1 || is_counted => {
                self.say(format!("Kueue last evicted it for {reason}."));
            }
            (Some(reason), count) => self.say(format!("Kueue has evicted it {count} times, last for {reason}.")),
            (None, count) if count > 1 && !is_counted => self.say(format!("Kueue has evicted it {count} times.")),
            (None, _) => {}
        }
        if !self.answer.preempted.is_empty() {
            self.say(format!("It has preempted {}.", listed(self.answer.preempted.iter().map(rival), "and")));
        }
    }

    fn finish(mut self) -> Vec<String> {
        let (is_waiting, now) = (self.answer.queue.is_some(), self.answer.at);
        let adds = |finding: &&Finding| match (finding.state, finding.cause) {
            // These would only say again what it waits for.
            (_, Cause::Inadmissible) => !is_waiting,
            (State::Pending, Cause::AdmissionCheck) => false,
            (State::Pending, _) => now.since(finding.since) >= WORTH_TELLING,
            _ => true,
        };
        for finding in self.answer.findings.iter().filter(adds) {
            let state = if finding.state == State::Pending { "Not yet a finding" } else { "Finding" };
            self.say(format!("{state} ({}/{}): {}", finding.kind, finding.cause, finding.summary));
            if finding.state != State::Pending && (finding.kind != FindingKind::Churn || self.help.is_none()) {
                self.advise(format!("follow the remedy of finding {}", finding.id));
            }
        }
        if self.answer.findings.iter().any(|finding| finding.cause == Cause::Controller) {
            self.advise("get Kueue running again, since it admits, starts and stops nothing until then");
        }
        if let Some(help) = self.help.take() {
            self.say(format!("What would help: {help}."));
        }
        let unseen = self.answer.unseen.iter().map(|unseen| match unseen {
            Unseen::Workloads => "the state of Workloads",
            Unseen::Pods => "pods",
            Unseen::LocalQueues => "LocalQueues",
            Unseen::ClusterQueues => "ClusterQueues",
            Unseen::OtherNamespaces => "the Workloads of other namespaces",
        });
        if !self.answer.unseen.is_empty() {
            self.say(format!("This answer could not see {}.", listed(unseen, "or")));
        }
        self.sentences
    }
}
