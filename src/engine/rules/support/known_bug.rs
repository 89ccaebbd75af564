//! Public bugs whose signature a finding can match.

use crate::model::{KnownIssue, Version, version_name};

pub struct KnownBug {
    pub title: &'static str,
    pub url: &'static str,
    /// The first release with the fix on each of Kueue's branches, oldest first. It is empty if there is none.
    pub fixed_in: &'static [Version],
}

impl KnownBug {
    /// It shows both as a leak and as refused writes.
    pub const SHRUNK_JOB: Self = Self {
        title: "An elastic Job that shrinks below its reclaimed count can no longer release its quota",
        url: "https://github.com/kubernetes-sigs/kueue/issues/12670",
        fixed_in: &[[0, 17, 7], [0, 18, 3], [0, 19, 0]],
    };

    fn is_fixed_in(&self, version: Version) -> bool {
        self.fixed_in.last().is_some_and(|last| version >= *last)
            || self.fixed_in.iter().any(|fix| version[..2] == fix[..2] && version >= *fix)
    }

    /// The bug as the report gives it, unless this version of Kueue has its fix.
    pub fn affecting(&self, version: Option<Version>) -> Option<KnownIssue> {
        if version.is_some_and(|version| self.is_fixed_in(version)) {
            return None;
        }
        let fix = self.fixed_in.iter().find(|fix| version.is_none_or(|version| **fix > version));
        let fixed_in = fix.copied().map(version_name);
        Some(KnownIssue { title: self.title.into(), url: self.url.into(), fixed_in })
    }

    /// The bugs whose test holds.
    pub fn matching<const N: usize>(tests: [(bool, &'static Self); N]) -> Vec<&'static Self> {
        tests.into_iter().filter_map(|(matches, bug)| matches.then_some(bug)).collect()
    }
}
