//! Pseudonyms in the documents of `workloads`, `why`, `top` and `usage`.

use super::{hide_id, hide_workloads, key, names::Names, redact_with};
use crate::{
    model::{
        Answer, Answers, BlindSpot, FlavorAmount, Owner, QueueObstacle, Report, Sym, Top, Usage, WorkloadList,
        WorkloadRow,
    },
    query::why,
};

pub fn workloads(list: &mut WorkloadList) {
    let key = key::load();
    let mut names = Names::new(&key);
    list.workloads.iter_mut().for_each(|row| hide_workload(&mut names, row));
    hide_blind_spots(&key, &mut list.blind_spots);
}

pub fn answers(answers: &mut Answers) {
    let key = key::load();
    let mut names = Names::new(&key);
    answers.answers.iter_mut().for_each(|answer| hide_answer(&key, answer));
    for near in &mut answers.near {
        hide_all(&mut names, [&mut near.cluster, &mut near.namespace, &mut near.name]);
        hide_owner(&mut names, &mut near.owner);
    }
    hide_blind_spots(&key, &mut answers.blind_spots);
}

pub fn top(top: &mut Top) {
    let key = key::load();
    let mut names = Names::new(&key);
    for row in top.owners.iter_mut().chain(&mut top.namespaces) {
        hide_all(&mut names, row.namespace.iter_mut().chain([&mut row.cluster, &mut row.name]));
    }
    for row in &mut top.actors {
        (row.cluster, row.name) = (names.name(&row.cluster), names.actor(&row.name));
    }
    hide_blind_spots(&key, &mut top.blind_spots);
}

pub fn usage(usage: &mut Usage) {
    let key = key::load();
    let mut names = Names::new(&key);
    for (group, value) in usage.rows.iter_mut().flat_map(|row| &mut row.group) {
        *value = value.take().map(|value| match group.as_str() {
            "day" | "ownerKind" => value,
            "submitter" => names.actor(&value),
            _ => names.name(&value),
        });
    }
    hide_blind_spots(&key, &mut usage.blind_spots);
}

/// The sentences are made again from the pseudonyms.
pub(super) fn hide_answer(key: &str, answer: &mut Answer) {
    let mut report = Report { findings: std::mem::take(&mut answer.findings), ..Report::default() };
    redact_with(key, &mut report, &mut [], &mut []);
    answer.findings = report.findings;

    let names = &mut Names::new(key);
    hide_all(names, [&mut answer.cluster, &mut answer.namespace]);
    hide_owner(names, &mut answer.owner);
    answer.workload.iter_mut().for_each(|row| hide_workload(names, row));
    if let Some(around) = &mut answer.queue {
        hide_flavors(names, &mut around.maximum);
        hide_all(names, &mut around.local_queues);
        if around.obstacle != Some(QueueObstacle::ResourceNotCovered) {
            hide_all(names, &mut around.obstacle_names);
        }
    }
    let around = answer.queue.iter_mut().flat_map(|around| around.ahead.iter_mut().chain(&mut around.holders));
    for rival in around.chain(&mut answer.preempted) {
        hide_all(names, rival.namespace.iter_mut().chain(&mut rival.cluster_queue));
        rival.owner.iter_mut().for_each(|owner| hide_owner(names, owner));
    }
    why::word(answer);
}

fn hide_workload(names: &mut Names, row: &mut WorkloadRow) {
    hide_all(names, [&mut row.cluster, &mut row.namespace, &mut row.name]);
    hide_all(names, row.flavors.iter_mut().chain(&mut row.local_queue).chain(&mut row.cluster_queue));
    hide_all(names, &mut row.pending_check);
    row.owner.iter_mut().for_each(|owner| hide_owner(names, owner));
    row.submitter = row.submitter.as_ref().map(|submitter| names.actor(submitter));
    row.findings.iter_mut().for_each(|id| *id = names.id(id));
    if let Some(preemption) = &mut row.preempted_by {
        hide_workloads(names, preemption.workload.as_mut_slice());
        preemption.owner.iter_mut().for_each(|owner| hide_owner(names, owner));
    }
    if let Some(wait) = &mut row.wait {
        hide_flavors(names, &mut wait.short);
        hide_workloads(names, &mut wait.held_by);
    }
}

fn hide_all<'a>(names: &mut Names, all: impl IntoIterator<Item = &'a mut Sym>) {
    all.into_iter().for_each(|name| *name = names.name(name));
}

fn hide_flavors(names: &mut Names, amounts: &mut [FlavorAmount]) {
    hide_all(names, amounts.iter_mut().map(|amount| &mut amount.flavor));
}

fn hide_owner(names: &mut Names, owner: &mut Owner) {
    owner.name = names.name(&owner.name);
    hide_id(names, &mut owner.uid);
}

fn hide_blind_spots(key: &str, spots: &mut Vec<BlindSpot>) {
    let mut report = Report { blind_spots: std::mem::take(spots), ..Report::default() };
    redact_with(key, &mut report, &mut [], &mut []);
    *spots = report.blind_spots;
}
