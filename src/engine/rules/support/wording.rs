//! The phrases that summaries are made of.

use std::time::Duration;

use super::{Context, Standing, Subject};
use crate::{
    engine::cluster::quota::quantities,
    model::{
        Actor, Amount, Cause, Gates, ObjectRef, Outcome, Owner, Quantities, Refusal, Role, Step, Sym, gpus, spoken,
    },
};

const GATES: [(Gates, &str); 3] = [
    (Gates::ADMISSION, "kueue.x-k8s.io/admission"),
    (Gates::TOPOLOGY, "kueue.x-k8s.io/topology"),
    (Gates::ELASTIC, "kueue.x-k8s.io/elastic-job"),
];

/// The names of those of the gates that are Kueue's.
pub fn gate_names(gates: Gates) -> impl Iterator<Item = &'static str> {
    GATES.into_iter().filter(move |(gate, _)| gates.contains(*gate)).map(|(_, name)| name)
}

pub fn gate_list(gates: Gates) -> String {
    let foreign = gates.contains(Gates::FOREIGN).then_some("a gate that is not Kueue's");
    gate_names(gates).chain(foreign).collect::<Vec<_>>().join(" and ")
}

pub fn refusal_words(refusal: &Refusal) -> String {
    match refusal.why.non_empty() {
        Some(why) => format!("write refused ({}): {why}", refusal.code),
        None => format!("write refused ({})", refusal.code),
    }
}

pub fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The scarcest part of an amount of quota, in words.
fn amount(held: &Quantities) -> String {
    let number = |value: f64, noun: &str| {
        format!("{} {noun}{}", (value * 1000.0).round() / 1000.0, if value == 1.0 { "" } else { "s" })
    };
    let device = held.iter().find(|(resource, _)| resource.contains('/'));
    match (gpus(held), device, held.get("cpu"), held.get("memory")) {
        (gpus, ..) if gpus > 0.0 => number(gpus, "GPU"),
        (_, Some((resource, value)), ..) => format!("{value} {resource}"),
        (_, _, Some(cores), _) => number(*cores, "CPU"),
        (.., Some(bytes)) => format!("{} of memory", bytesize::ByteSize::b(*bytes as u64)),
        _ => "quota".into(),
    }
}

/// What every finding has, whatever its rule.
pub struct FindingFacts<'a> {
    pub cause: Cause,
    pub namespace: &'a Sym,
    pub owner: &'a Owner,
    pub subject: &'a Subject,
    pub queue: &'a Sym,
    pub workloads: &'a [Sym],
    pub count: u32,
    pub actor: Option<&'a Actor>,
    pub since: crate::model::Time,
    /// How long it has lasted, or did.
    pub age: Duration,
    /// `None` until it has resolved.
    pub outcome: Option<Outcome>,
    pub held: &'a [Amount],
    pub blocked_count: u32,
    /// How many of the owner's jobs it is firing for.
    pub jobs: u32,
}

/// Words one finding, and collects its remedy.
pub struct Words<'a> {
    pub(super) cx: Context<'a>,
    pub finding: &'a FindingFacts<'a>,
    pub(super) standing: Standing,
    pub(super) steps: Vec<Step>,
}

impl<'a> Words<'a> {
    pub fn new(cx: Context<'a>, finding: &'a FindingFacts<'a>, standing: Standing) -> Self {
        Self { cx, finding, standing, steps: vec![] }
    }

    /// Picks the words for a finding that is firing, or for one that has resolved.
    pub fn tense(&self, firing: &'static str, resolved: &'static str) -> &'static str {
        if self.finding.outcome.is_none() { firing } else { resolved }
    }

    pub fn owner(&self) -> String {
        let owner = self.finding.owner;
        let kind = if self.finding.subject.is_pod_group { "Pod group" } else { &owner.kind };
        format!("{kind} {}/{}", self.finding.namespace, owner.name)
    }

    pub fn subject(&self) -> String {
        let (subject, owner) = (&self.finding.subject.object, self.finding.owner);
        if subject.name == owner.name {
            self.owner()
        } else {
            format!("{}/{} of {}", subject.kind.name(), subject.name, self.owner())
        }
    }

    /// Names an object that belongs to the finding's owner, or is that owner.
    pub fn object(&self, object: &ObjectRef) -> String {
        match object.kind.role() {
            Role::Workload => format!("the Workload of {}", self.owner()),
            _ if object.name == self.finding.owner.name => self.owner(),
            _ => format!("{}/{} of {}", object.kind.name(), object.name, self.owner()),
        }
    }

    pub fn amount(&self) -> String {
        amount(&quantities(self.finding.held))
    }

    pub fn queue(&self) -> String {
        self.finding.queue.non_empty().map(|queue| format!(" in queue {queue}")).unwrap_or_default()
    }

    /// How long it has lasted, or did.
    pub fn age(&self) -> String {
        spoken(self.finding.age)
    }
}
