//! Decides what fails a CI run, and what is new since an earlier report.

use foldhash::HashMap;

use crate::model::{BlindSpot, Finding, Report, Severity, State};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum FailOn {
    /// Any finding
    Info,
    /// A warning or worse
    Warning,
    /// Only a critical finding
    Critical,
    /// Also a finding that would fire if nothing changed
    Pending,
    /// Also a blind spot, other than the time before the log
    #[value(alias = "blindness", alias = "blind-spots")]
    Blind,
}

#[derive(Clone, Copy, Debug)]
pub struct Gate {
    least: Severity,
    pending: bool,
    blind: bool,
}

impl Gate {
    pub fn new(conditions: &[FailOn]) -> Self {
        let severities = conditions.iter().filter_map(|condition| match condition {
            FailOn::Info => Some(Severity::Info),
            FailOn::Warning => Some(Severity::Warning),
            FailOn::Critical => Some(Severity::Critical),
            FailOn::Pending | FailOn::Blind => None,
        });
        let (pending, blind) = (conditions.contains(&FailOn::Pending), conditions.contains(&FailOn::Blind));
        Self { least: severities.min().unwrap_or(Severity::Warning), pending, blind }
    }

    pub fn fails_on(self, finding: &Finding) -> bool {
        // A finding may turn critical only after it has fired, so a pending one need only be a warning.
        match finding.state {
            State::Pending => self.pending && finding.severity >= self.least.min(Severity::Warning),
            State::Firing | State::Resolved => finding.severity >= self.least,
        }
    }

    pub fn fails_on_spot(self, spot: &BlindSpot) -> bool {
        self.blind && !spot.start_of_log
    }

    pub fn fails(self, report: &Report) -> bool {
        report.findings.iter().any(|finding| self.fails_on(finding))
            || report.blind_spots.iter().any(|spot| self.fails_on_spot(spot))
    }
}

/// Leaves the findings that the baseline lacks, and those that have since fired or become more severe. Gives how many
/// were left out, and how many of the baseline's have no counterpart.
///
/// A second run of a test has other UIDs and so other IDs. Findings are therefore paired by owner name and cause, those
/// with equal IDs first.
pub fn leave_new(findings: &mut Vec<Finding>, baseline: &[Finding]) -> (usize, usize) {
    let key = |Finding { cluster, namespace, owner, kind, cause, .. }: &Finding| {
        (cluster.clone(), namespace.clone(), owner.kind.clone(), owner.name.clone(), *kind, *cause)
    };
    let mut unpaired = HashMap::<_, Vec<&Finding>>::default();
    baseline.iter().for_each(|old| unpaired.entry(key(old)).or_default().push(old));
    let mut pairs = vec![None; findings.len()];
    for needs_same_id in [true, false] {
        for (new, pair) in findings.iter().zip(&mut pairs).filter(|(_, pair)| pair.is_none()) {
            let Some(olds) = unpaired.get_mut(&key(new)) else { continue };
            *pair = olds.iter().position(|old| !needs_same_id || old.id == new.id).map(|index| olds.remove(index));
        }
    }
    let (all, mut pairs) = (findings.len(), pairs.into_iter());
    findings.retain(|new| {
        let has_fired = |finding: &Finding| finding.state != State::Pending;
        pairs.next().flatten().is_none_or(|old| new.severity > old.severity || has_fired(new) && !has_fired(old))
    });
    (all - findings.len(), unpaired.values().map(Vec::len).sum())
}
