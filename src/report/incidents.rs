//! Groups the findings that one actor's sweep over many owners has caused.

use std::{collections::BTreeMap, time::Duration};

use crate::model::{Finding, State, SweepKey};

/// Fewer findings than this are easier to read one by one.
const SMALLEST_SWEEP: usize = 6;

/// A longer pause between two onsets ends a sweep.
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);

/// Each sweep, and each other finding that has fired on its own. Both the incidents and their findings keep their order.
pub fn incidents(findings: &[Finding]) -> Vec<Vec<&Finding>> {
    let mut by_key = BTreeMap::<Option<SweepKey>, Vec<usize>>::new();
    for (index, finding) in findings.iter().enumerate().filter(|(_, finding)| finding.state != State::Pending) {
        by_key.entry(finding.sweep_key()).or_default().push(index);
    }
    let mut incidents = vec![];
    for (key, mut indices) in by_key {
        indices.sort_by_key(|&index| findings[index].since);
        for run in indices.chunk_by_mut(|&a, &b| findings[b].since.since(findings[a].since) <= LONGEST_PAUSE) {
            run.sort_unstable();
            let size = if key.is_some() && run.len() >= SMALLEST_SWEEP { run.len() } else { 1 };
            incidents.extend(run.chunks(size).map(<[usize]>::to_vec));
        }
    }
    incidents.sort_unstable();
    incidents.into_iter().map(|indices| indices.into_iter().map(|index| &findings[index]).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Time;

    fn sizes(actors_and_minutes: impl IntoIterator<Item = (&'static str, u64)>) -> Vec<usize> {
        let finding = |(actor, minutes): (&str, u64)| Finding {
            state: State::Firing,
            actor: Some(actor.into()),
            since: Time::from_micros(0) + Duration::from_secs(minutes * 60),
            ..Finding::default()
        };
        let findings: Vec<_> = actors_and_minutes.into_iter().map(finding).collect();
        incidents(&findings).iter().map(Vec::len).collect()
    }

    #[test]
    fn a_sweep_is_one_third_partys_many_findings_close_in_time() {
        assert_eq!(sizes([("jo", 0)].into_iter().chain([("pruner", 1); 30]).chain([("pruner", 60)])), [1, 30, 1]);
        assert_eq!(sizes([("pruner", 0); 5]), [1; 5]);
        assert_eq!(sizes([("system:serviceaccount:kueue-system:kueue-controller-manager", 0); 8]), [1; 8]);
        assert_eq!(sizes([("system:serviceaccount:kube-system:job-controller", 0); 8]), [1; 8]);
    }
}
