//! The phrases and commands that summaries and remedies are made of. Names are quoted for the shell, and no name can
//! start a line or be taken for a flag.

use std::time::Duration;

use super::{Context, Subject};
use crate::{
    engine::cluster::quota::quantities,
    model::{
        Actor, Amount, Cause, Gates, Kind, ObjectRef, Outcome, Owner, Quantities, Refusal, Role, Sym, Trait, gpus,
        spoken,
    },
};

const WORKLOADS: &str = "workloads.kueue.x-k8s.io";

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
    cx: Context<'a>,
    pub finding: &'a FindingFacts<'a>,
    remedy: Vec<String>,
}

impl<'a> Words<'a> {
    pub fn new(cx: Context<'a>, finding: &'a FindingFacts<'a>) -> Self {
        Self { cx, finding, remedy: vec![] }
    }

    pub fn remedy(self) -> String {
        self.remedy.join("\n")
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

    pub fn target(object: &ObjectRef) -> String {
        format!("{}/{}", object.kind.qualified(), object.name)
    }

    pub fn comment(&mut self, text: &'static str) {
        self.remedy.push(format!("# {text}"));
    }

    fn command(&mut self, words: &[&str]) {
        let quote = |word: &&str| {
            let word: String =
                word.chars().map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c }).collect();
            let quoted = |text: &str| shlex::try_quote(text).map(String::from).unwrap_or_default();
            match word
                .split_once('=')
                .filter(|(flag, _)| flag.bytes().all(|byte| byte == b'-' || byte.is_ascii_lowercase()))
            {
                Some((flag, value)) => format!("{flag}={}", quoted(value)),
                None => quoted(&word),
            }
        };
        self.remedy.push(words.iter().map(quote).collect::<Vec<_>>().join(" "));
    }

    fn kubectl_in(&mut self, namespace: &str, arguments: &[&str]) {
        let context =
            self.cx.settings.contexts.get(self.cx.cluster.name().as_str()).map(|name| format!("--context={name}"));
        let namespace = (!namespace.is_empty()).then(|| format!("--namespace={namespace}"));
        let flags = context.iter().chain(&namespace).map(String::as_str);
        self.command(&["kubectl"].into_iter().chain(flags).chain(arguments.iter().copied()).collect::<Vec<_>>());
    }

    pub fn kubectl(&mut self, arguments: &[&str]) {
        self.kubectl_in(self.finding.namespace, arguments);
    }

    pub fn cluster_kubectl(&mut self, arguments: &[&str]) {
        self.kubectl_in("", arguments);
    }

    pub fn kueue_kubectl(&mut self, arguments: &[&str]) {
        self.kubectl_in(
            &self.cx.cluster.kueue().namespace.non_empty().unwrap_or_else(|| Sym::new("kueue-system")),
            arguments,
        );
    }

    fn on_workloads(&mut self, verb: &[&str], names: &[Sym]) {
        let targets: Vec<_> = names.iter().map(|name| format!("{WORKLOADS}/{name}")).collect();
        let all = targets.is_empty().then_some(WORKLOADS);
        self.kubectl(&verb.iter().copied().chain(targets.iter().map(String::as_str)).chain(all).collect::<Vec<_>>());
    }

    pub fn show_workloads(&mut self) {
        self.comment("Check the Workload:");
        let names = self.finding.workloads;
        self.on_workloads(&["describe"], &names[names.len().saturating_sub(1)..]);
    }

    pub fn show_writers(&mut self, object: &ObjectRef) {
        self.comment("Check the object, and who writes its fields:");
        self.kubectl(&["get", &Self::target(object), "--output=yaml", "--show-managed-fields"]);
    }

    pub fn show_pods(&mut self) {
        self.comment("Check which of its pods run:");
        self.show_pod_list();
    }

    pub fn show_pod_list(&mut self) {
        self.kubectl(&["get", "pods", "--output=wide"]);
    }

    pub fn show_warnings(&mut self) {
        self.kubectl(&["get", "events", "--field-selector=type=Warning"]);
    }

    pub fn show_kueue_log(&mut self) {
        self.comment("Read Kueue's log:");
        self.kueue_kubectl(&["logs", "deployment/kueue-controller-manager", "--tail=200"]);
    }

    pub fn restart_kueue(&mut self) {
        self.kueue_kubectl(&["rollout", "restart", "deployment/kueue-controller-manager"]);
    }

    /// Deletes the leaking Workload. Only for one with no running pod.
    pub fn delete_workload(&mut self, workload: &ObjectRef, finalizers: &[Sym]) {
        self.on_workloads(&["delete", "--wait=false"], std::slice::from_ref(&workload.name));
        if self.finding.jobs > 1 {
            self.comment("Do the same for each of the finding's other Workloads whose pods are gone.");
        }
        if !finalizers.is_empty() {
            self.comment(
                "It holds the quota until its finalizers are gone. If it stays, remove them, skipping their clean-up:",
            );
            self.remove_finalizers(workload, finalizers);
        }
    }

    /// Removes the finalizers that were seen. The patch fails, and does nothing, if they have changed.
    pub fn remove_finalizers(&mut self, object: &ObjectRef, names: &[Sym]) {
        let path = "/metadata/finalizers";
        let patch = serde_json::json!([{"op": "test", "path": path, "value": names}, {"op": "remove", "path": path}]);
        self.kubectl(&["patch", &Self::target(object), "--type=json", &format!("--patch={patch}")]);
    }

    /// Stops the job in the gentlest way that its kind has.
    pub fn stop_subject(&mut self) {
        let subject = &self.finding.subject.object;
        let row = self.cx.settings.owners.get(&subject.kind).filter(|row| !row.has(Trait::CannotSuspend));
        if let Some(row) = row.filter(|_| !self.finding.subject.is_deleted) {
            let patch = row
                .suspend_path()
                .rsplit('.')
                .fold(serde_json::json!(true), |inner, key| serde_json::json!({key: inner}));
            self.comment("Suspend the job. This stops its pods, and loses their unsaved work.");
            self.kubectl(&["patch", &Self::target(subject), "--type=merge", &format!("--patch={patch}")]);
            self.comment("If the quota is still held after that, give up the job.");
        }
        self.delete_subject();
    }

    pub fn delete_subject(&mut self) {
        self.delete(&self.finding.subject.object);
    }

    pub fn delete_owner(&mut self) {
        let owner = self.finding.owner;
        let kind = Kind::new(&owner.api_group, &owner.kind);
        self.delete(&ObjectRef { kind, name: owner.name.clone(), ..ObjectRef::default() });
    }

    fn delete(&mut self, object: &ObjectRef) {
        if self.finding.subject.is_pod_group || self.finding.subject.is_deleted || object.kind.role() == Role::Workload
        {
            return self.comment("Delete its pods, which destroys their unsaved work.");
        }
        self.comment("This deletes the job with its pods, and destroys their unsaved work:");
        self.kubectl(&["delete", &Self::target(object)]);
    }
}
