//! `unadmitted`: pods run for an owner that holds no quota.

use crate::{
    engine::{
        case::{Case, Detail},
        judge::{Claim, View},
        ledger::Amounts,
        node::{Has, Is, Marks, Node, WorkloadFacts},
        state::{State, UnitId},
        unit::{Class, Saw},
        wording::{Words, counted},
    },
    model::{Cause, FindingKind, Time},
};

pub fn claim(view: &View<'_>) -> Option<Claim> {
    let (anchor, saw) = (view.anchor, view.unit.saw);
    let charged = |(_, _, facts): &(_, _, &WorkloadFacts)| {
        facts.holds() || facts.marked(Marks::PARENT) && facts.reserved.is_some() && !facts.marked(Marks::FINISHED)
    };
    if view.count(Class::WORKING) == 0 || !saw.contains(Saw::WORKLOAD) || view.workloads.iter().any(charged) {
        return None;
    }
    // The pods of a StatefulSet's outgoing revision are ungated whatever its Workload says.
    let excused = |node: &Node| node.ended() || node.deleted() || node.has(Has::ROLLING);
    let visible = anchor.is.contains(Is::IMAGINED) || view.state.trusts(anchor);
    if !visible
        || excused(anchor)
        || excused(view.root())
        || anchor.kind.name() == "LeaderWorkerSet" && view.has_unfinished_workload()
    {
        return None;
    }
    let last = view.workloads.last().map(|(.., facts)| *facts);
    let finished = last.is_some_and(|facts| facts.marked(Marks::FINISHED));
    // Kueue's word that the owner has ended is better than the general rule's, unless pods were made since.
    if view.unit.rare(|rare| rare.ran_out) >= Some(view.unit.newest_pod) {
        return None;
    }
    let cause = if finished { Cause::FinishedWorkload } else { Cause::NoWorkload };
    view.knows_workloads().then(|| Claim::new(FindingKind::Unadmitted, cause, view.limits.unadmitted))
}

impl State {
    /// Notes that a Workload was finished because its owner succeeded or failed.
    pub fn note_running_out(&mut self, unit: UnitId, at: Time) {
        let anchor = self.units.get(&unit).and_then(|unit| self.nodes.get(&unit.anchor));
        if anchor
            .is_some_and(|anchor| anchor.is.contains(Is::IMAGINED) || self.settings.owners.get(&anchor.kind).is_none())
        {
            self.units.entry(&unit).rare_mut().ran_out = Some(at);
        }
    }
}

pub fn describe(view: &View<'_>) -> (Amounts, Detail) {
    (Amounts::new(), Detail { number: view.count(Class::WORKING), ..Detail::default() })
}

pub fn word(case: &Case, words: &mut Words<'_>) -> String {
    words.show_workloads();
    words.show_pods();
    words.comment("Kueue may give the same machines to others. To bring the job back under quota, submit it again.");
    words.delete_subject();
    let why =
        if case.cause == Cause::FinishedWorkload { "its Workload is Finished" } else { "it has no admitted Workload" };
    let ran = if case.resolved.is_some() { "ran" } else { "has run" };
    format!("{} {ran} {} without quota for {}: {why}.", words.owner(), counted(case.detail.number, "pod"), words.age())
}
