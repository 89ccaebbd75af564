//! Puts an answer into words. Only its fields are used, so a name that is hidden in them is hidden in the words too.

use std::time::Duration;

use crate::model::{
    Answer, Cause, Finding, FindingKind, FlavorAmount, LaneRole, LaneState, Owner, PodTally, PreemptedBy, Quantities,
    QueueObstacle, Rival, Standing, State, Surroundings, Sym, Time, Timeline, Unseen, WaitReason, WaitReport,
    WorkloadRow, WorkloadState, amount_in_words, is_gpu, spoken,
};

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

fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `a, b and c`.
fn listed(items: impl IntoIterator<Item = impl ToString>, conjunction: &str) -> String {
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} {conjunction} {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// The GPUs if there are any, since nobody asks about the cores that come with them.
fn amounts(quantities: &Quantities) -> String {
    let has_gpus = quantities.keys().any(|resource| is_gpu(resource));
    let shown = quantities.iter().filter(|(resource, _)| is_gpu(resource) == has_gpus);
    let words = listed(shown.map(|(resource, amount)| amount_in_words(resource, *amount)), "and");
    if words.is_empty() { "no quota".into() } else { words }
}

/// `4 GPUs of flavor a, or 8 GPUs and 2 CPUs of flavor b`. Flavors are alternatives only for the same resource.
fn by_flavor(parts: &[FlavorAmount]) -> String {
    let mut text = String::new();
    for (index, flavor) in parts.chunk_by(|a, b| a.flavor == b.flavor).enumerate() {
        let is_alternative =
            flavor.iter().any(|own| parts.iter().any(|it| it.resource == own.resource && it.flavor != own.flavor));
        text += if index == 0 {
            ""
        } else if is_alternative {
            ", or "
        } else {
            ", and "
        };
        text += &listed(flavor.iter().map(|part| amount_in_words(&part.resource, part.amount)), "and");
        text.extend(flavor[0].flavor.non_empty().map(|name| format!(" of flavor {name}")));
    }
    text
}

fn job(namespace: &str, owner: &Owner) -> String {
    format!("{} {namespace}/{}", owner.kind, owner.name)
}

fn rival(rival: &Rival) -> String {
    match (&rival.namespace, &rival.owner) {
        (Some(namespace), Some(owner)) => job(namespace, owner),
        _ => "a job in another namespace".into(),
    }
}

fn with_amounts(each: &Rival) -> String {
    format!("{} ({})", rival(each), amounts(&each.amounts))
}

/// Names the first few of `count`.
fn some_of(named: impl Iterator<Item = String>, count: u32) -> String {
    let mut named: Vec<_> = named.collect();
    let more = (count as usize).saturating_sub(named.len());
    named.extend((more > 0).then(|| format!("{more} more")));
    listed(named, "and")
}

fn pods(tally: PodTally) -> String {
    let PodTally { wanted, running, pending, failing, gated, stopping } = tally;
    let states =
        [(running, "running"), (pending, "pending"), (failing, "failing"), (gated, "gated"), (stopping, "stopping")];
    let states = states.into_iter().filter(|(count, _)| *count > 0);
    match listed(
        states.map(|(count, state)| format!("{count} {} {state}", if count == 1 { "is" } else { "are" })),
        "and",
    ) {
        states if states.is_empty() => format!("Its quota is for {}, and it has none.", counted(wanted, "pod")),
        states => format!("Its quota is for {}: {states}.", counted(wanted, "pod")),
    }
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
            Standing::Ended => self.say(format!("{subject} has ended, and neither holds quota nor waits for any.")),
            Standing::Deleted => self.say(format!("{subject} was deleted{ago}.")),
            Standing::Forgotten => self.say(format!("{subject} was last seen{ago}.")),
            Standing::Paused => {
                self.say(format!("{subject} is suspended or scaled to zero, so it has no Workload."));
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

    fn wait(&mut self, workload: &WorkloadRow, wait: &WaitReport, around: &Surroundings) {
        let (local, namespace) = (workload.local_queue.as_deref().unwrap_or_default(), &workload.namespace);
        let queue =
            workload.cluster_queue.as_ref().map_or("its ClusterQueue".into(), |name| format!("ClusterQueue {name}"));
        let other_queue = match listed(around.local_queues.iter().filter(|name| **name != local), "or") {
            names if names.is_empty() => String::new(),
            names => format!("set its label kueue.x-k8s.io/queue-name to {names}, or "),
        };
        let names = listed(&around.obstacle_names, "and");
        match (wait.reason, around.obstacle) {
            (WaitReason::Quota, _) => self.lacks_quota(wait, around, &queue),
            (WaitReason::Order, _) => {
                let rule = if around.strict_fifo { "StrictFIFO" } else { "the order of admission" };
                self.say(format!("It would fit, but {rule} puts another Workload first."));
                self.place(wait, around);
                self.advise("a higher priority would move it up the queue");
            }
            (WaitReason::Preempting, _) => {
                self.say("It has preempted other Workloads, and waits for them to release their quota.");
            }
            (WaitReason::Topology, _) => {
                self.say("The nodes cannot hold its pods in the topology that it asks for.");
                self.advise("ask for a wider topology level, or for fewer or smaller pods");
            }
            (WaitReason::TooBig, _) => {
                let most = Some(by_flavor(&around.maximum)).filter(|most| !most.is_empty());
                let most = most.map_or("less than that".into(), |most| format!("at most {most}"));
                self.say(format!("It can never be admitted: even with borrowing, {queue} can give {most}."));
                self.advise("ask for less, or have the queue's quota or borrowing limit raised");
            }
            (WaitReason::NoFlavor, Some(QueueObstacle::ResourceNotCovered)) => {
                self.say(format!("It can never be admitted: {queue} has no quota for {names}."));
                self.advise("drop that request, or have the resource added to the queue");
            }
            (WaitReason::NoFlavor, _) => {
                self.say(format!(
                    "It can never be admitted: no flavor of {queue} suits its requests, node selector and tolerations."
                ));
                self.advise("compare its node selector and tolerations with the flavors' labels and taints");
            }
            (WaitReason::NoQueue, Some(QueueObstacle::ClusterQueueMissing)) => {
                self.say(format!("Its LocalQueue {local} points to {queue}, which does not exist."));
                self.advise(format!("{other_queue}have that ClusterQueue created"));
            }
            (WaitReason::NoQueue, _) => {
                self.say(format!("Its LocalQueue {local} does not exist in namespace {namespace}."));
                self.advise(format!("{other_queue}have that LocalQueue created"));
            }
            (WaitReason::QueueInactive, Some(QueueObstacle::LocalQueueStopped)) => {
                self.say(format!("Its LocalQueue {local} is stopped."));
                self.advise(format!("{other_queue}have the LocalQueue's stopPolicy lifted"));
            }
            (WaitReason::QueueInactive, Some(QueueObstacle::ClusterQueueStopped)) => {
                self.say(format!("Nothing is admitted, because {queue} is stopped."));
                self.advise("ask its administrator when the stopPolicy will be lifted");
            }
            (WaitReason::QueueInactive, Some(QueueObstacle::ClusterQueueTerminating)) => {
                self.say(format!("Nothing is admitted, because {queue} is being deleted."));
                self.advise(format!("{other_queue}ask its administrator for another queue"));
            }
            (WaitReason::QueueInactive, Some(QueueObstacle::CohortCycle)) => {
                self.say(format!("Nothing is admitted, because the Cohorts above {queue} form a cycle."));
                self.advise("an administrator has to mend their parentName");
            }
            (WaitReason::QueueInactive, _) => {
                let why = if names.is_empty() {
                    names
                } else {
                    format!(": it refers to {names}, which is missing or not usable")
                };
                self.say(format!("Nothing is admitted, because {queue} is inactive{why}."));
                self.advise("an administrator has to mend the ClusterQueue, and nothing in the job needs to change");
            }
            (WaitReason::Namespace, _) => {
                self.say(format!(
                    "It can never be admitted: the namespaceSelector of {queue} does not select namespace {namespace}."
                ));
                self.advise(format!("{other_queue}have the namespace labelled so that the ClusterQueue selects it"));
            }
            (WaitReason::Invalid, obstacle) => {
                self.say(match obstacle {
                    Some(QueueObstacle::LimitRange) => "Kueue refuses it, because its requests break a LimitRange.",
                    Some(QueueObstacle::ResourceClaims) => {
                        "Kueue refuses it, because it cannot account for its resource claims."
                    }
                    _ => "Kueue refuses its requests as not valid.",
                });
                self.advise("correct its requests, and submit it again");
            }
            (WaitReason::Gated, _) => {
                self.say("An admission gate keeps it out of the queue.");
                self.advise("the controller that set the gate has to lift it");
            }
            (WaitReason::BackOff, _) => {
                let left = around.requeue_at.map(|at| format!(" for another {}", spoken(at.since(self.answer.at))));
                self.say(format!(
                    "Kueue keeps it out of the queue{}, as a back-off after its eviction.",
                    left.unwrap_or_default()
                ));
            }
            (WaitReason::PodsMissing, _) => {
                self.say("Its pod group lacks pods, and waits for their replacements.");
                self.advise("create the missing pods, or delete the rest of the group");
            }
            (WaitReason::OnHold, _) => {
                self.say("It is on hold, because its owner is scaled to zero.");
                self.advise("scale it up");
            }
            (WaitReason::Deactivated, _) => {
                self.say("It is deactivated, and will not run until someone reactivates it.");
                self.advise(format!("set spec.active to true on Workload {}", workload.name));
            }
            (WaitReason::Blocked, _) => {
                self.say("Kueue admits nothing until the pods of another admitted job are ready.");
                self.advise("find that job with `kueuewatch workloads -A --state admitted`");
            }
            (WaitReason::Unknown, _) => {
                self.say("No reason for the wait can be shown.");
                self.place(wait, around);
            }
        }
        if let Some(expected) = around.expected_wait {
            let [median, longest] = [expected.median_seconds, expected.longest_seconds]
                .map(|seconds| spoken(Duration::try_from_secs_f64(seconds).unwrap_or_default()));
            self.say(format!(
                "Of {} similar Workloads that waited this long in this queue, half got quota within another {median}, \
                 and all within {longest}.",
                expected.samples
            ));
        }
    }

    fn lacks_quota(&mut self, wait: &WaitReport, around: &Surroundings, queue: &str) {
        match by_flavor(&wait.short) {
            short if short.is_empty() => self.say(format!("Too little quota is available to {queue}.")),
            short => self.say(format!("Too little quota is available: it is short of {short}.")),
        }
        self.place(wait, around);
        if !around.holders.is_empty() {
            let scope = if self.misses(Unseen::OtherNamespaces) { "In this namespace, that" } else { "That" };
            let holders = some_of(around.holders.iter().map(with_amounts), around.holder_count);
            self.say(format!("{scope} quota is held by {holders}."));
        }
        if around.leaked.is_empty() {
            let sees_leaks = !around.holders.is_empty() && !self.misses(Unseen::Pods);
            self.sentences.extend(sees_leaks.then(|| "None of that is known to have leaked.".into()));
            self.advise("wait for running jobs to end, ask for less, or use a higher priority");
        } else {
            let leakers = listed(around.holders.iter().filter(|holder| holder.leaks).map(rival), "and");
            self.say(format!("A leak holds {} of that without using it: see {leakers}.", amounts(&around.leaked)));
            self.advise("have the leaked quota freed, for which `kueuewatch why` on its holder gives the remedy");
        }
    }

    fn place(&mut self, wait: &WaitReport, around: &Surroundings) {
        let ahead = |count| some_of(around.ahead.iter().map(rival), count);
        match wait.position {
            Some(1) if around.waiting <= 1 => self.say("No other Workload waits in its queue."),
            Some(1) => self.say(format!("It is the first of {} that wait in its queue.", around.waiting)),
            Some(position) => self.say(format!(
                "It is number {position} of {} that wait in its queue, behind {}.",
                around.waiting,
                ahead(position.saturating_sub(1))
            )),
            None if around.ahead.is_empty() => {}
            None => self.say(format!("It is at least behind {}.", ahead(0))),
        }
    }

    fn evictions(&mut self, workload: &WorkloadRow) {
        if let Some(preemption) = &workload.preempted_by {
            self.say(format!("It was last preempted{} {}.", self.ago(preemption.time), preemptor(preemption)));
        }
        let reason = self.answer.eviction_reason.as_ref().filter(|reason| **reason != "Preempted");
        if workload.evictions > 1 || reason.is_some() {
            let reason = reason.map(|reason| format!(", most recently for {reason}")).unwrap_or_default();
            self.say(format!("Kueue has evicted it {}{reason}.", counted(workload.evictions.max(1), "time")));
        }
        if !self.answer.preempted.is_empty() {
            self.say(format!("It has preempted {}.", listed(self.answer.preempted.iter().map(rival), "and")));
        }
    }

    fn finish(mut self) -> Vec<String> {
        // The wait is explained already, and a finding about it would only say the same again.
        let is_waiting = self.answer.queue.is_some();
        let adds = |finding: &&Finding| !is_waiting || finding.cause != Cause::Inadmissible;
        for finding in self.answer.findings.iter().filter(adds) {
            let state = if finding.state == State::Pending { "Not yet a finding" } else { "Finding" };
            self.say(format!("{state} ({}/{}): {}", finding.kind, finding.cause, finding.summary));
            if finding.state != State::Pending && (finding.kind != FindingKind::Churn || self.help.is_none()) {
                self.advise(format!("follow the remedy of finding {}", finding.id));
            }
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

fn preemptor(preemption: &PreemptedBy) -> String {
    let namespace = preemption.workload.as_deref().and_then(|workload| Some(workload.split_once('/')?.0));
    let who = match (namespace, &preemption.owner, &preemption.workload) {
        (Some(namespace), Some(owner), _) => job(namespace, owner),
        (.., Some(workload)) => format!("Workload {workload}"),
        _ => "a job that cannot be seen".into(),
    };
    let why = match Sym::as_str(&preemption.reason) {
        "InClusterQueue" => ", which went first in the same ClusterQueue",
        "InCohortReclamation" => ", whose ClusterQueue took back the quota that it had lent",
        "InCohortFairSharing" => ", whose ClusterQueue had less than its fair share",
        "InCohortReclaimWhileBorrowing" => ", which has a higher priority and needed the borrowed quota",
        _ => "",
    };
    format!("by {who}{why}")
}
