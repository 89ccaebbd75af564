//! What a reader asks for: the selection that every reading command and route takes, and the name of a job.

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use chrono::NaiveDate;
use wildmatch::WildMatch;

use super::{Sym, Time, WaitReason, WorkloadRow, WorkloadState, plural};

pub const DAY: Duration = Duration::from_secs(86_400);

/// One end of a period, as a person writes it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    At(Time),
    /// A whole day in UTC.
    Day(NaiveDate),
    Ago(Duration),
}

impl When {
    pub fn start(self, now: Time) -> Time {
        match self {
            Self::At(time) => time,
            Self::Day(day) => day.into(),
            Self::Ago(duration) => now - duration,
        }
    }

    /// The last instant that it includes.
    pub fn end(self, now: Time) -> Time {
        match self {
            Self::Day(_) => self.start(now) + (DAY - Duration::from_micros(1)),
            Self::At(_) | Self::Ago(_) => self.start(now),
        }
    }
}

impl FromStr for When {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Four digits of year, or 01-02-26 would be read as a day in the year 1.
        let day = text.parse().ok().filter(|_| text.find('-') == Some(4)).map(Self::Day);
        day.or_else(|| text.parse().ok().map(Self::At))
            .or_else(|| humantime::parse_duration(text).ok().map(Self::Ago))
            .ok_or("expected a date such as 2026-01-31, a time such as 2026-01-31T08:00:00Z, or a duration such as 30d")
    }
}

/// The namespaces that a reader may see. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Reach(Option<Arc<[WildMatch]>>);

impl Reach {
    pub fn only<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Self {
        Self(Some(patterns.into_iter().map(WildMatch::new).collect()))
    }

    pub fn is_limited(&self) -> bool {
        self.0.is_some()
    }

    pub fn includes(&self, namespace: &str) -> bool {
        let matches = |patterns: &[WildMatch]| !namespace.is_empty() && patterns.iter().any(|it| it.matches(namespace));
        self.0.as_deref().is_none_or(matches)
    }

    /// `None` if it is not limited.
    pub fn patterns(&self) -> Option<Vec<String>> {
        self.0.as_ref().map(|patterns| patterns.iter().map(WildMatch::pattern).collect())
    }
}

/// What is `None` selects everything.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub cluster: Option<Sym>,
    pub namespace: Option<Sym>,
    pub queue: Option<Sym>,
    /// Both ends are included.
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub reach: Reach,
}

fn allows(wanted: &Option<Sym>, value: &str) -> bool {
    wanted.as_ref().is_none_or(|wanted| wanted == value)
}

impl Filter {
    /// Whether it selects all that one cluster has.
    pub fn is_open(&self) -> bool {
        !self.narrows_namespaces() && self.queue.is_none() && self.since.is_none() && self.until.is_none()
    }

    /// The same selection in all the namespaces that its reader may see.
    pub fn in_any_namespace(&self) -> Self {
        Self { namespace: None, ..self.clone() }
    }

    pub fn narrows_namespaces(&self) -> bool {
        self.namespace.is_some() || self.reach.is_limited()
    }

    pub fn has_cluster(&self, cluster: &str) -> bool {
        allows(&self.cluster, cluster)
    }

    pub fn has_namespace(&self, namespace: &str) -> bool {
        allows(&self.namespace, namespace) && self.reach.includes(namespace)
    }

    pub fn has_queue(&self, queue: &str) -> bool {
        allows(&self.queue, queue)
    }

    pub fn has_time(&self, time: Time) -> bool {
        self.overlaps(time, Some(time))
    }

    /// Whether any of the time from `from` to `to` is selected. With `None`, that time has not ended.
    pub fn overlaps(&self, from: Time, to: Option<Time>) -> bool {
        self.until.is_none_or(|until| from <= until) && self.since.zip(to).is_none_or(|(since, to)| since <= to)
    }

    /// Whether any of the day is selected.
    pub fn has_day(&self, day: NaiveDate) -> bool {
        self.since.is_none_or(|since| since.day() <= day) && self.until.is_none_or(|until| day <= until.day())
    }
}

/// Whatever name a person has for a job: `name`, `Kind/name`, `namespace/name` or `namespace/Kind/name`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobName {
    /// The kind, the namespace, or both, as they were written.
    qualifiers: Vec<String>,
    pub name: Sym,
}

impl JobName {
    pub fn of(namespace: &str, kind: &str, name: &Sym) -> Self {
        Self { qualifiers: vec![namespace.into(), kind.into()], name: name.clone() }
    }

    /// The name without its kind and namespace, either of which may be the mistake.
    pub fn bare(&self) -> Self {
        Self { qualifiers: vec![], name: self.name.clone() }
    }

    /// Whether an object of this kind in this namespace can be meant.
    pub fn admits(&self, namespace: &str, kind: &str) -> bool {
        match &self.qualifiers[..] {
            [] => true,
            [either] => either == namespace || spells_kind(either, kind),
            [first, .., last] => first == namespace && spells_kind(last, kind),
        }
    }

    /// How far a name is from this one, if it is near enough to offer. Names that contain this one come first.
    pub fn distance(&self, other: &str) -> Option<usize> {
        const TYPO: usize = 1000;
        let (wanted, gap) = (self.name.as_str(), self.name.len().abs_diff(other.len()));
        let most_typos = (wanted.len() / 4).clamp(1, 3);
        if other.contains(wanted) {
            Some(gap.min(TYPO - 1))
        } else if other.len() > 3 && wanted.contains(other) {
            Some(2 * TYPO + gap)
        } else {
            let typos = (gap <= most_typos).then(|| strsim::osa_distance(wanted, other))?;
            (typos <= most_typos).then_some(TYPO + typos)
        }
    }
}

/// Accepts the kind as kubectl does: `StatefulSet`, `statefulsets.apps`, `sts`.
pub fn spells_kind(written: &str, kind: &str) -> bool {
    let written = written.split('.').next().unwrap_or(written);
    let written = match written {
        "sts" => "statefulset",
        "deploy" => "deployment",
        "rs" => "replicaset",
        "lws" => "leaderworkerset",
        "po" => "pod",
        "wl" | "kwl" => "workload",
        other => other,
    };
    written.eq_ignore_ascii_case(kind) || written.len() > kind.len() && written.eq_ignore_ascii_case(&plural(kind))
}

impl FromStr for JobName {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut qualifiers: Vec<_> = text.split('/').map(str::to_owned).collect();
        let is_valid = text.len() <= 1024 && qualifiers.len() <= 3 && qualifiers.iter().all(|part| !part.is_empty());
        let name = qualifiers.pop().filter(|_| is_valid).ok_or("expected a name such as train or Job/train")?;
        Ok(Self { qualifiers, name: name.into() })
    }
}

impl fmt::Display for JobName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.qualifiers.iter().try_for_each(|part| write!(f, "{part}/"))?;
        f.write_str(&self.name)
    }
}

/// One page of unfinished Workloads. An empty list selects everything.
#[derive(Clone, Debug, Default)]
pub struct WorkloadQuery {
    pub filter: Filter,
    pub states: Vec<WorkloadState>,
    pub reasons: Vec<WaitReason>,
    pub owner_kind: Option<Sym>,
    pub submitter: Option<Sym>,
    /// A part of the name of the Workload or its owner.
    pub name_part: Option<Sym>,
    pub order: WorkloadOrder,
    pub after: Option<WorkloadPlace>,
    pub limit: usize,
}

super::cause::named!(WorkloadOrder {
    #[default]
    Name = "name",
    Age = "age",
    Priority = "priority",
    Gpus = "gpus",
    Position = "position",
    Evictions = "evictions",
});

/// A Workload's place in an order. A page goes on from one, so that no Workload is skipped when others come and go.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkloadPlace {
    pub rank: i64,
    pub namespace: Sym,
    pub name: Sym,
    pub cluster: Sym,
}

impl fmt::Display for WorkloadPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", serde_json::json!([self.rank, self.namespace, self.name, self.cluster]))
    }
}

impl FromStr for WorkloadPlace {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (rank, namespace, name, cluster) =
            serde_json::from_str(text).map_err(|_| "expected the `continue` of the page before")?;
        Ok(Self { rank, namespace, name, cluster })
    }
}

/// One cluster's part of a page.
#[derive(Debug, Default)]
pub struct WorkloadPage {
    /// In order. There is one more than the limit if the list goes on.
    pub rows: Vec<(WorkloadPlace, WorkloadRow)>,
    pub total: usize,
    pub at: Option<Time>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_be_qualified_as_kubectl_and_the_reports_write_it() {
        let admits = |text: &str| text.parse::<JobName>().unwrap().admits("data", "StatefulSet");
        for text in ["db", "sts/db", "StatefulSet/db", "statefulsets.apps/db", "data/db", "data/sts/db"] {
            assert!(admits(text), "{text}");
        }
        for text in ["Job/db", "other/db", "other/sts/db", "data/job/db"] {
            assert!(!admits(text), "{text}");
        }
        for text in ["", "/db", "Job/", "a/b/c/d"] {
            assert!(text.parse::<JobName>().is_err(), "{text}");
        }
    }

    #[test]
    fn longer_names_are_offered_before_misspelled_ones() {
        let name: JobName = "finetune".parse().unwrap();
        let near = ["my-finetune", "finetnue", "fine"].map(|other| name.distance(other).unwrap());
        assert!(near.is_sorted(), "{near:?}");
        assert_eq!(name.distance("backlog-1"), None);
    }

    #[test]
    fn a_day_is_included_whole() {
        let (day, now): (When, _) = ("2026-03-02".parse().unwrap(), Time::MIN);
        let filter = Filter { since: Some(day.start(now)), until: Some(day.end(now)), ..Filter::default() };
        let times = ["01T23:59:59", "02T00:00:00", "02T23:59:59", "03T00:00:00"];
        let selected = times.map(|time| filter.has_time(format!("2026-03-{time}Z").parse().unwrap()));
        assert_eq!(selected, [false, true, true, false]);
    }
}
