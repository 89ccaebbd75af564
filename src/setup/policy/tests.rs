//! Judges policies with an evaluator that follows the API server's and shares no code with the merge.

use proptest::{prelude::*, sample};

use super::{document::*, *};
use crate::model::{OwnerKind, OwnerTable};

const STAGES: &[Stage] = &[Stage::RequestReceived, Stage::ResponseStarted, Stage::ResponseComplete, Stage::Panic];
const USERS: &[&str] = &["alice", "system:apiserver", KUEUE_USER];
const USER_GROUPS: &[&str] = &["system:nodes", "system:masters"];
const VERBS: &[&str] = &["get", "create", "update", "delete"];
// YAML 1.1 reads a bare `no` as false.
const NAMESPACES: &[&str] = &["kube-system", "no"];
const NAMES: &[&str] = &["train", KUEUE_LEASE];
const TARGETS: &[(&str, &str, &str)] = &[
    ("", "pods", ""),
    ("", "pods", "status"),
    ("", "pods", "exec"),
    ("", "secrets", ""),
    ("", "events", ""),
    ("batch", "jobs", ""),
    ("kueue.x-k8s.io", "workloads", "status"),
    ("coordination.k8s.io", "leases", ""),
];

#[derive(Clone, Copy, Debug)]
struct Request {
    user: &'static str,
    user_groups: &'static [&'static str],
    verb: &'static str,
    namespace: &'static str,
    name: &'static str,
    target: (&'static str, &'static str, &'static str),
}

#[derive(Debug, Default, PartialEq)]
struct Logged {
    level: Level,
    stages: Vec<Stage>,
    managed_fields: bool,
}

fn matches(rule: &Rule, request: &Request) -> bool {
    let allows = |list: &[String], value: &str| list.is_empty() || list.iter().any(|item| item == value);
    let (group, resource, subresource) = request.target;
    let mut spellings = vec!["*".to_owned(), format!("{resource}/*")];
    match subresource {
        "" => spellings.push(resource.into()),
        _ => spellings.extend([format!("{resource}/{subresource}"), format!("*/{subresource}")]),
    }
    let selects = |entry: &GroupResources| {
        [group, "*"].contains(&entry.group.as_str())
            && spellings.iter().any(|spelling| allows(&entry.resources, spelling))
            && allows(&entry.resource_names, request.name)
    };
    allows(&rule.users, request.user)
        && (rule.user_groups.is_empty() || request.user_groups.iter().any(|group| allows(&rule.user_groups, group)))
        && allows(&rule.verbs, request.verb)
        && allows(&rule.namespaces, request.namespace)
        && (rule.resources.is_empty() || rule.resources.iter().any(selects))
        && rule.non_resource_urls.is_empty()
}

fn evaluate(policy: &Policy, request: &Request) -> Logged {
    let first = policy.rules.iter().find(|rule| matches(rule, request));
    let Some(rule) = first.filter(|rule| rule.level != Level::None) else { return Logged::default() };
    let kept = |stage: &Stage| !rule.omit_stages.contains(stage) && !policy.omit_stages.contains(stage);
    let omitted = rule.omit_managed_fields.or(policy.omit_managed_fields) == Some(true);
    Logged {
        level: rule.level,
        stages: STAGES.iter().copied().filter(kept).collect(),
        managed_fields: rule.level >= Level::Request && !omitted,
    }
}

fn all_requests() -> Vec<Request> {
    let mut requests = vec![];
    for (&user, &verb) in USERS.iter().flat_map(|user| VERBS.iter().map(move |verb| (user, verb))) {
        for (&namespace, &name) in NAMESPACES.iter().flat_map(|space| NAMES.iter().map(move |name| (space, name))) {
            for user_groups in [&[], &USER_GROUPS[..1], USER_GROUPS] {
                let request = |&target| Request { user, user_groups, verb, namespace, name, target };
                requests.extend(TARGETS.iter().map(request));
            }
        }
    }
    requests
}

fn some_of(words: &'static [&'static str]) -> impl Strategy<Value = Vec<String>> {
    let some = sample::subsequence(words, 1..=2).prop_map(|words| words.into_iter().map(String::from).collect());
    prop_oneof![3 => Just(vec![]), 2 => some]
}

fn any_rule() -> impl Strategy<Value = Rule> {
    let groups = sample::select(&["", "", "*", "batch", "kueue.x-k8s.io", "coordination.k8s.io"][..]);
    let resources = some_of(&["*", "pods", "pods/*", "*/status", "pods/exec", "secrets", "events", "jobs", "leases"]);
    let entry = (groups, resources, some_of(NAMES)).prop_map(|(group, resources, names)| GroupResources {
        group: group.into(),
        resource_names: if resources.is_empty() { vec![] } else { names },
        resources,
    });
    let levels = sample::select(&[Level::None, Level::Metadata, Level::Request, Level::RequestResponse][..]);
    let who = (some_of(USERS), some_of(USER_GROUPS), some_of(VERBS));
    let what = prop_oneof![
        9 => (some_of(NAMESPACES), prop::collection::vec(entry, 0..3), Just(vec![])),
        1 => Just((vec![], vec![], vec!["/healthz*".to_owned()])),
    ];
    (levels, who, what, sample::subsequence(STAGES, 0..=2), any::<Option<bool>>()).prop_map(
        |(level, (users, user_groups, verbs), (namespaces, resources, non_resource_urls), omit_stages, omit)| Rule {
            level,
            users,
            user_groups,
            verbs,
            namespaces,
            resources,
            non_resource_urls,
            omit_stages,
            omit_managed_fields: omit,
            added: false,
        },
    )
}

fn any_policy() -> impl Strategy<Value = Policy> {
    (prop::collection::vec(any_rule(), 1..6), sample::subsequence(STAGES, 0..=1), any::<Option<bool>>()).prop_map(
        |(rules, omit_stages, omit_managed_fields)| {
            let mut policy = Policy::default();
            (policy.rules, policy.omit_stages, policy.omit_managed_fields) = (rules, omit_stages, omit_managed_fields);
            policy
        },
    )
}

fn our_needs() -> Vec<Need> {
    needs(&Resources::new(&OwnerTable::default()).unwrap(), KUEUE_USER)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn a_merge_logs_what_either_policy_does_and_nothing_else(theirs in any_policy()) {
        let needs = our_needs();
        let ours = merge(Policy::default(), &needs).policy;
        let merged = merge(theirs.clone(), &needs);
        let printed = Policy::parse(&merged.policy.to_yaml().unwrap()).unwrap();
        for request in all_requests() {
            let [before, wanted, after] = [&theirs, &ours, &printed].map(|policy| evaluate(policy, &request));
            let satisfied = before.level >= wanted.level && before.stages.contains(&Stage::ResponseComplete);
            if wanted.level == Level::None || satisfied {
                prop_assert_eq!(&after, &before, "{:?}", request);
                continue;
            }
            prop_assert_eq!(after.level, before.level.max(wanted.level), "{:?}", request);
            prop_assert!(after.stages.contains(&Stage::ResponseComplete), "{request:?}");
            prop_assert!(before.stages.iter().all(|stage| after.stages.contains(stage)), "{request:?}");
            prop_assert_eq!(after.managed_fields, before.managed_fields, "{:?}", request);
            if after.level >= Level::Request && after.level > before.level {
                let (group, resource, _) = request.target;
                prop_assert!(merged.new_bodies.contains(&crate::setup::qualified(group, resource)), "{request:?}");
            }
        }
        let again = merge(printed.clone(), &needs);
        prop_assert_eq!(again.policy, printed);
        prop_assert!(again.new_bodies.is_empty());
    }
}

#[test]
fn our_policy_logs_writes_of_the_table_and_heartbeats_only() {
    let ours = merge(Policy::default(), &our_needs()).policy;
    let level = |user, verb, name, target| {
        evaluate(&ours, &Request { user, user_groups: &[], verb, namespace: "kube-system", name, target }).level
    };
    let leases = ("coordination.k8s.io", "leases", "");
    for target in
        [("kueue.x-k8s.io", "workloads", "status"), ("", "pods", "eviction"), ("apps", "statefulsets", "scale")]
    {
        assert_eq!(level("alice", "patch", "a", target), Level::RequestResponse);
        assert_eq!(level("alice", "get", "a", target), Level::None);
    }
    let private = [
        ("", "secrets", ""),
        ("", "configmaps", ""),
        ("", "serviceaccounts", "token"),
        ("", "pods", "exec"),
        ("authentication.k8s.io", "tokenreviews", ""),
        ("scheduling.k8s.io", "workloads", ""),
    ];
    for target in private {
        assert_eq!(level(KUEUE_USER, "create", "a", target), Level::None);
    }
    assert_eq!(level(KUEUE_USER, "create", "", ("events.k8s.io", "events", "")), Level::RequestResponse);
    assert_eq!(level("alice", "create", "", ("", "events", "")), Level::None);
    assert_eq!(level("system:apiserver", "update", "apiserver-abc", leases), Level::Metadata);
    assert_eq!(level("renamed", "update", KUEUE_LEASE, leases), Level::Request);
    let jobs = "system:serviceaccount:kube-system:job-controller";
    assert_eq!(level(jobs, "create", "", ("", "events", "")), Level::RequestResponse);
    assert_eq!(level("system:kube-scheduler", "update", "kube-scheduler", leases), Level::None);
}

#[test]
fn an_owner_kind_cannot_bring_in_secrets() {
    for (group, kind, resource) in [("", "Secret", None), ("", "Thing", Some("*")), ("*", "Job", None)] {
        let row =
            OwnerKind { group: group.into(), kind: kind.into(), resource: resource.map(Into::into), ..<_>::default() };
        assert!(Resources::new(&OwnerTable::new(&[row])).is_err());
    }
}
