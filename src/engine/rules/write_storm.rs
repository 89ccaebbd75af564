//! `churn/write-storm`: one Workload or owner is written again and again, and nothing of substance changes.

use std::{collections::VecDeque, time::Duration};

use super::{CauseInfo, Context, Draft, Evidence, Explain, Need, Occurrences, Reporter, Rule, Words, counted};
use crate::{
    engine::{
        cluster::{Act, ObjectId, Transition, WriteVerb, Written},
        undo::{Expiring, Table, tables},
    },
    model::{Actor, ActorClass, Cause, FindingKind, ObjectRef, Origin, Role, Time, spoken},
    stored::record,
};

const INFO: CauseInfo = CauseInfo {
    kind: FindingKind::Churn,
    cause: Cause::WriteStorm,
    needs: &[Need::WorkloadWrites],
    kueues_work: false,
};
/// An object's writes are followed from its first idle one, or once it has had this many within a minute.
const BUSY: u32 = 12;
const RECENT_STATES: usize = 32;

#[derive(Default)]
pub struct WriteStorm {
    paces: Table<ObjectId, Pace>,
    storms: Expiring<ObjectId, Storm>,
}

tables!(WriteStorm { stored { "write-paces" paces, "write-storms" storms } });

#[derive(Clone, PartialEq)]
pub struct Detail {
    pub object: ObjectRef,
    pub writes: u32,
    pub span: Duration,
}

record!(Detail as WriteStormDetailForm { "object" object: ObjectRef, "writes" writes: u32, "span" span: Duration });

/// The little that is kept of every object, to tell when its writes are worth following.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    /// The digests of its latest state and of the one before. Zero stands for none.
    pub states: (u32, u32),
    /// The minute of its latest write, counted from 1970, and its writes in that minute.
    pub minute: u32,
    pub writes: u32,
}

record!(Pace as WritePaceForm { "states" states: (u32, u32), "minute" minute: u32, "writes" writes: u32 });

/// An object's recent writes. A watch and the audit log may show the same ones, so each source is counted apart.
#[derive(Clone, Default)]
pub struct Storm {
    pub audit: Trail,
    pub watch: Trail,
}

record!(Storm as WriteStormForm { "audit" audit: Trail, "watch" watch: Trail });

#[derive(Clone, Default)]
pub struct Trail {
    /// The digests of its recent states, newest first.
    pub states: VecDeque<(Time, u32)>,
    /// The times of its idle writes, oldest first.
    pub idle: VecDeque<Time>,
}

record!(Trail as WriteTrailForm { "states" states: VecDeque<(Time, u32)>, "idle" idle: VecDeque<Time> });

impl Trail {
    /// Adds a write. It is idle if the caller says so, or if it restores a state from within the window.
    fn add(&mut self, time: Time, state: Option<u32>, is_idle: bool, window: Duration) {
        self.states.retain(|(at, _)| time.since(*at) <= window);
        let restores = self.states.iter().any(|(_, old)| Some(*old) == state);
        if let Some(state) = state {
            self.states.retain(|(_, old)| *old != state);
            self.states.truncate(RECENT_STATES - 1);
            self.states.push_front((time, state));
        }
        while self.idle.pop_front_if(|at| time.since(*at) > window).is_some() {}
        if is_idle || restores {
            self.idle.push_back(time);
        }
    }
}

impl WriteStorm {
    fn count(
        &mut self,
        cx: Context<'_>,
        act: Act<'_>,
        id: ObjectId,
        write: Written,
        findings: &mut dyn Reporter,
    ) -> Option<()> {
        let object = cx.cluster.objects().get(id)?;
        if !(object.role() == Role::Workload || object.role() == Role::Owner && (object.has_workload || object.queued))
        {
            return None;
        }
        if object.is_gone() {
            self.paces.remove(&id);
            return None;
        }
        let pace = self.paces.entry(&id);
        let repeats = write.state.is_some_and(|state| pace.states.0 == state || pace.states.1 == state);
        if let Some(state) = write.state.filter(|state| pace.states.0 != *state) {
            pace.states = (state, pace.states.0);
        }
        let is_on_time = act.is_witnessed() && act.time >= cx.cluster.now();
        if !is_on_time || !matches!(write.kind, WriteVerb::Update | WriteVerb::Status) {
            return None;
        }
        let minute = (act.time.micros() / 60_000_000) as u32;
        (pace.minute, pace.writes) = (minute, if pace.minute == minute { pace.writes.saturating_add(1) } else { 1 });
        // Without bodies, only writes outside `status` by others than Kueue and the garbage collector can be judged.
        let by_outsider =
            act.actor().is_some_and(|actor| !matches!(actor.class, ActorClass::Kueue | ActorClass::GarbageCollector));
        let is_presumed_idle = !write.has_body && write.kind == WriteVerb::Update && by_outsider;
        let is_followed = self.storms.get(&id).is_some();
        if !is_followed && !repeats && !is_presumed_idle && pace.writes < BUSY {
            return None;
        }

        let workload = cx.cluster.job_of(id).and_then(|job| cx.cluster.workloads_of(job).next_back());
        let queue = workload.map(|workload| cx.cluster.quota().queue_of(workload)).unwrap_or_default();
        let limits = cx.limits(id, &queue);
        let storm = self.storms.renew(&id, act.time + limits.write_storm_window);
        let trail = if *act.origin == Origin::Watch { &mut storm.watch } else { &mut storm.audit };
        trail.add(act.time, write.state, is_presumed_idle || repeats && !is_followed, limits.write_storm_window);
        let writes = limits.write_storm_writes;
        let since = trail.idle.front().copied().filter(|_| trail.idle.len() >= writes as usize)?;
        (storm.audit.idle, storm.watch.idle) = Default::default();

        let span = act.time.since(since);
        let what = format!("{writes} writes in {} that changed nothing of substance", spoken(span));
        let draft = Draft {
            actor: act.actor().cloned(),
            evidence: vec![Evidence::new(act, &object.kind, &object.name, what)],
            ..Draft::about(cx, id, &INFO, since, Detail { object: object.reference(), writes, span })?
        };
        let quiet_at = Some(cx.cluster.now() + limits.churn_quiet);
        findings.raise(
            cx,
            draft,
            Occurrences { count: 1, confirmed: true, prompt: true, quiet_at, ..Occurrences::default() },
        );
        Some(())
    }
}

impl Rule for WriteStorm {
    type Detail = Detail;

    const CAUSES: &'static [CauseInfo] = &[INFO];

    fn observe(&mut self, cx: Context<'_>, act: Act<'_>, transition: &Transition, findings: &mut dyn Reporter) {
        match *transition {
            Transition::Written { id, write } => _ = self.count(cx, act, id, write, findings),
            Transition::Forgotten(id) => _ = self.paces.remove(&id),
            _ => {}
        }
    }

    fn expire(&mut self, now: Time) {
        self.storms.expire(now);
    }
}

impl Explain for Detail {
    fn explain(&self, words: &mut Words<'_>) -> String {
        words.show_writers(&self.object);
        if words.is_related_to(Cause::RestartedRepeatedly) {
            words.advise("These writes only follow its pods, which keep being replaced. Follow the related finding.");
        } else {
            let is_controller = |actor: &Actor| matches!(actor.class, ActorClass::Kueue | ActorClass::Kubernetes);
            if words.finding.actor.is_some_and(is_controller) {
                words.show_pods();
                words.show_kueue_log();
                words.advise("These writes may only follow something else. Look first for pods that come and go.");
            }
            words.by_hand("If a program rewrites a field on every pass, or two undo each other, make it stop. In a GitOps tool, ignore the field.");
        }
        let last = words.finding.actor.map(|actor| format!(", the last from {}", actor.name)).unwrap_or_default();
        let (writes, object) = (counted(self.writes, "write"), words.object(&self.object));
        format!("{writes} that changed nothing of substance hit {object} in {}{last}.", spoken(self.span))
    }
}

#[cfg(test)]
mod tests {
    use crate::{engine::tests::scene::*, model::*};

    #[test]
    fn writes_are_a_storm_if_they_go_back_and_forth_and_not_if_they_go_on() {
        for (states, gist) in [(2, &["write-storm"][..]), (1000, &[])] {
            let mut scene = Scene::admitted_job(1);
            for write in 0..130 {
                scene.write("wl", Verb::Update, |meta, _| meta.digest = 1 + write % states);
            }
            scene.expect(gist);
        }
    }
}
