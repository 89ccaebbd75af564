//! Keeps the reasons of the waiting Workloads true.
//!
//! A Workload is looked at whenever it is written. A change in what others hold only sets a timer for its tree, so a
//! record costs the same in a large cohort as in none. When the timer comes, one Workload of each line is looked at.

use std::time::Duration;

use foldhash::HashMap;

use super::{LineId, Node, NotedWait, Place, Quota, queueing::template};
use crate::{
    engine::{
        cluster::{Act, Cluster, Key, MOMENT, ObjectId, REACTION, Transition, Workload},
        undo::{Table, Timers, tables},
    },
    model::{Obstacle, Role, Sym, Time, WaitReason},
    stored::record,
};

/// How long a queue or a tree is left to settle after a change.
const DELAY: Duration = Duration::from_secs(2);
/// A review costs as much as its tree has queues, so each ClusterQueue adds to a cohort's delay, up to a limit.
const DELAY_PER_QUEUE: Duration = Duration::from_millis(20);
const LONGEST_DELAY: Duration = Duration::from_secs(25);
/// After a change in use, this many of a queue's lines are looked at, and this many of its first Workloads.
pub const REVIEWED_LINES: usize = 256;
const REVIEWED_HEADS: usize = 4;
/// How many Workloads of a line one review moves after a change in use. The next one moves more.
const MOVES: usize = 64;

#[derive(Clone, Copy, Default)]
pub struct TreeReview {
    pub due: Time,
    /// When the terms of admission changed, if they did. Every line is then looked at.
    pub redefined: Option<Time>,
}

record!(TreeReview as TreeReviewForm { "due" due: Time, "redefined" redefined: Option<Time> });

#[derive(Default)]
pub struct Reviews {
    /// The queues whose own total or ledger has changed.
    queues: Timers<Sym>,
    /// By root.
    trees: Table<Node, TreeReview>,
    tree_timers: Timers<Node>,
    /// When each Workload's back-off is overdue.
    back_offs: Timers<ObjectId>,
}

tables!(Reviews {
    stored { "queue-reviews" queues, "tree-reviews" trees, "back-offs" back_offs }
    derived { tree_timers }
});

impl Reviews {
    fn schedule(&mut self, root: Node, due: Time, redefined: Option<Time>) {
        let old = self.trees.get(&root).copied();
        if old.is_some_and(|old| old.due <= due && old.redefined >= redefined) {
            return;
        }
        let due = old.map_or(due, |old| old.due.min(due));
        self.tree_timers.replace(old.map(|old| old.due), Some(due), root.clone());
        self.trees.insert(root, TreeReview { due, redefined: redefined.max(old.and_then(|old| old.redefined)) });
    }

    pub(super) fn rebuild(&mut self) {
        self.trees.iter().for_each(|(root, review)| self.tree_timers.set(review.due, root.clone()));
    }
}

impl Quota {
    pub fn next_review(&self) -> Option<Time> {
        self.reviews.queues.next().into_iter().chain(self.reviews.tree_timers.next()).min()
    }

    /// The earliest deadline that [`Cluster::run_quota_deadline`] deals with.
    pub(in crate::engine::cluster) fn next_deadline(&self) -> Option<Time> {
        self.release_timers.next().into_iter().chain(self.reviews.back_offs.next()).min()
    }

    /// When the use or the quota last changed anywhere in a tree.
    pub fn last_change(&self, root: &Node) -> Time {
        let changed = |node: &Node| match node {
            Node::Queue(name) => self.queue(name).map(|queue| queue.changed).unwrap_or_default(),
            Node::Cohort(name) => self.versions.changed(Role::Cohort, name),
        };
        self.tree.subtree(root).iter().map(changed).max().unwrap_or_default()
    }

    fn schedule(&mut self, node: &Node, redefined: Option<Time>) {
        let root = self.tree.root(node);
        let queues = if matches!(root, Node::Cohort(_)) { self.queues.len() as u32 } else { 0 };
        self.reviews.schedule(root, self.now + LONGEST_DELAY.min(DELAY + DELAY_PER_QUEUE * queues), redefined);
    }

    pub(super) fn review_use(&mut self, node: &Node) {
        self.schedule(node, None);
    }

    pub(super) fn review_terms(&mut self, node: &Node) {
        self.schedule(node, Some(self.now));
    }

    pub(super) fn review_queue(&mut self, name: &Sym) {
        if self.queues.get(name).is_none_or(|queue| !queue.review_due) {
            self.queues.entry(name).review_due = true;
            self.reviews.queues.set(self.now + DELAY, name.clone());
        }
    }

    pub(in crate::engine::cluster) fn begin_review(&mut self) -> Option<Sym> {
        self.reviews.queues.pop_due(self.now)
    }

    pub(in crate::engine::cluster) fn end_review(&mut self, name: &Sym, has_leaks: bool) {
        let queue = self.queues.entry(name);
        queue.review_due = false;
        // Kueue's total for a queue is believed only after a moment, and a leak must then be weighed against it.
        if has_leaks && self.now.since(queue.seen.max(queue.changed)) <= MOMENT {
            self.review_queue(name);
        } else if queue.spec.is_none() && queue.held.is_empty() && queue.released.is_empty() {
            self.queues.remove(name);
        }
    }
}

fn is_waiter(workload: &Workload<'_>) -> bool {
    workload.object.was_read() && !workload.object.is_deleted() && workload.awaits_quota()
}

/// Stands for all that the reason for a Workload's wait depends on, but for its place.
fn likeness(workload: Workload<'_>) -> Key {
    let key = template(&workload.object.namespace, workload.facts).number(workload.queueing.verdict() as u64);
    let amounts = workload.pod_sets.iter().flat_map(|pod_set| &pod_set.amounts);
    let key = amounts.fold(key, |key, amount| key.number(amount.value as u64));
    let objections = workload.queueing.statement().into_iter().flat_map(|statement| &statement.objections);
    let lasting = objections.filter(|objection| !matches!(objection.obstacle, Obstacle::Short(_)));
    let key = lasting.fold(key, |key, objection| key.text(&objection.flavor).text(&objection.resource));
    workload.queueing.pending.iter().fold(key, |key, pending| {
        key.text(&pending.replaces).number(pending.backs_off.into()).number(pending.lacks_pods.into())
    })
}

impl Cluster {
    /// The note that a Workload should have. If its reason is new, it dates from `at`.
    fn wait_to_note(&self, id: ObjectId, at: Time) -> Option<NotedWait> {
        let workload = self.objects.workload(id).filter(is_waiter)?;
        let (wait, old, queue) = (self.wait(workload)?, self.quota.lines.get(id), self.quota.queue_of(workload));
        let (reason, fits, certain) = (wait.reason, wait.fits, wait.certain);
        let line =
            likeness(workload).text(&queue).text(reason.as_str()).number(u64::from(fits) + 2 * u64::from(certain));
        let line = wait.obstacle.map_or(line, |obstacle| line.text(obstacle.as_str()));
        let since = workload
            .queueing
            .pending
            .as_ref()
            .map(|pending| pending.since)
            .or(workload.object.created)
            .unwrap_or_default();
        let same =
            old.filter(|old| (old.reason, old.fits, old.certain) == (reason, fits, certain) && old.queue == queue);
        // Such a wait can end because another Workload has stopped waiting, which no change in use dates.
        let was_behind = old.is_some_and(|old| {
            matches!(old.reason, WaitReason::Order | WaitReason::Blocked) || old.fits && !old.certain
        });
        let at = if was_behind && fits { self.now } else { at };
        Some(NotedWait {
            line: LineId::from_number(line.get()),
            place: Place::of(workload),
            began: same.map_or(at.max(since), |same| same.began),
            // Every Workload fits for a moment before it is admitted, which is not worth telling.
            told: old.filter(|_| reason == WaitReason::Unknown).map_or(reason, |old| old.told),
            queue,
            since,
            reason,
            fits,
            certain,
        })
    }

    /// Brings a Workload's note up to date, and gives whether it has changed.
    fn note_wait(&mut self, id: ObjectId, act: Act<'_>) -> bool {
        let (new, old) = (self.wait_to_note(id, act.time), self.quota.lines.get(id).cloned());
        if new == old {
            return false;
        }
        let workload = self.objects.workload(id);
        let requeue_at = workload.and_then(|workload| workload.facts.queueing.pending.as_ref()?.requeue_at);
        if let Some(job) = workload.and_then(|workload| workload.job) {
            self.jobs.touch(job);
            let told = old.as_ref().map(|old| old.told).unwrap_or_default();
            if let Some(new) = new.as_ref().filter(|new| new.told != told) {
                self.transitions.push(Act { time: new.began, ..act }, Transition::Wait { id, job, reason: new.reason });
            }
        }
        if let Some(due) = requeue_at.map(|at| at + REACTION).filter(|due| new.is_some() && *due > self.now) {
            self.quota.reviews.back_offs.set(due, id);
        }
        let [from, to] = [&old, &new].map(|wait| wait.as_ref().map(|wait| &wait.queue));
        for queue in from.into_iter().chain(to.filter(|_| to != from)) {
            self.quota.review_use(&Node::Queue(queue.clone()));
        }
        self.quota.lines.set(id, new);
        true
    }

    /// Looks at a Workload that was written, and at the one that waits for its quota.
    pub(in crate::engine::cluster) fn note_own_wait(&mut self, id: ObjectId, act: Act<'_>) {
        // Half a list would read as queues gone missing. Every Workload is looked at when the list ends.
        if !self.coverage.is_listing() {
            self.note_wait(id, act);
            let holds = self.objects.workload(id).is_some_and(|workload| workload.holds());
            self.preemptor_id(id)
                .filter(|_| holds)
                .into_iter()
                .for_each(|preemptor| _ = self.note_wait(preemptor, act));
        } else if !self.objects.workload(id).is_some_and(|workload| is_waiter(&workload)) {
            self.note_wait(id, act);
        }
    }

    /// Looks at the waiting Workloads after a list, or only at those that were loaded without a note.
    pub(in crate::engine::cluster) fn note_all_waits(&mut self, only_unnoted: bool) {
        let workloads =
            self.objects.iter().filter_map(|(id, object)| Some(Workload { id, object, facts: object.workload()? }));
        let waiters = workloads
            .filter(|workload| is_waiter(workload) && !(only_unnoted && self.quota.lines.get(workload.id).is_some()));
        let mut waiters: Vec<_> = waiters.map(|workload| (Place::of(workload), workload.id)).collect();
        waiters.sort_unstable();
        let mut last_changes = HashMap::default();
        for (_, id) in waiters {
            let Some(workload) = self.objects.workload(id) else { continue };
            // A list does not say since when a reason has held. For a Workload that is new to us, the objects' times do.
            let mut at = workload.queueing.pending.as_ref().map(|pending| pending.stated).unwrap_or_default();
            if self.quota.lines.get(id).is_some() {
                at = self.now;
            } else if self.wait(workload).is_some_and(|wait| wait.fits) {
                let root = self.quota.root(&self.quota.queue_of(workload));
                at = at.max(*last_changes.entry(root).or_insert_with_key(|root| self.quota.last_change(root)));
            }
            self.note_wait(id, Act::unwitnessed(at));
        }
    }

    /// Deals with one of the quota's deadlines that has come.
    pub(in crate::engine::cluster) fn run_quota_deadline(&mut self) {
        match self.quota.reviews.back_offs.pop_due(self.now) {
            Some(id) => self.note_own_wait(id, Act::unwitnessed(self.now)),
            None => self.quota.end_handover(),
        }
    }

    /// Has a ClusterQueue's tree reviewed, as after a change in its use.
    pub fn review_tree_of(&mut self, queue: Sym) {
        self.quota.review_use(&Node::Queue(queue));
    }

    /// Has a tree reviewed at this time, or sooner.
    pub fn review_tree_by(&mut self, root: Node, due: Time) {
        self.quota.reviews.schedule(root, due.max(self.now), None);
    }

    /// Reviews one tree whose timer has come, and gives its root.
    pub fn review_tree(&mut self) -> Option<Node> {
        let node = self.quota.reviews.tree_timers.pop_due(self.now)?;
        let redefined = self.quota.reviews.trees.remove(&node)?.redefined;
        let root = self.quota.tree.root(&node);
        if self.coverage.is_listing() {
            return Some(root);
        }
        let act = Act::unwitnessed(self.quota.last_change(&root).max(redefined.unwrap_or_default()).min(self.now));
        let (most_lines, most_moves) =
            if redefined.is_some() { (usize::MAX, usize::MAX) } else { (REVIEWED_LINES, MOVES) };
        for queue in self.quota.queues_under(&root) {
            let lines = &self.quota.lines;
            let mut due: Vec<_> = match redefined {
                Some(_) => lines.of_queue(&queue).collect(),
                None => lines.contending(&queue).take(most_lines).collect(),
            };
            // Under StrictFIFO the head differs from the rest of its line, and it need not have waited longest.
            let is_strict =
                self.quota.queue(&queue).and_then(|queue| queue.facts()).is_some_and(|facts| facts.strict_fifo);
            let heads = if is_strict || due.len() == most_lines { REVIEWED_HEADS } else { 0 };
            for id in lines.in_order(&queue).take(heads).collect::<Vec<_>>() {
                self.note_wait(id, act);
            }
            due.drain(..).for_each(|line| self.review_line(line, most_moves, act));
        }
        Some(root)
    }

    fn review_line(&mut self, line: LineId, most_moves: usize, act: Act<'_>) {
        let Some((first, wait)) = self.quota.lines.first(line) else { return };
        // None may go on seeming to fit.
        let most_moves = if wait.fits { usize::MAX } else { most_moves };
        if self.note_wait(first, act) {
            let rest: Vec<_> = self.quota.lines.members(line).take(most_moves).collect();
            rest.into_iter().for_each(|(_, id)| _ = self.note_wait(id, act));
        }
    }
}
