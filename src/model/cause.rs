//! The kinds and causes of findings.

/// Defines an enum whose variants have fixed names in reports, configuration and metrics.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $variant:ident = $text:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$attribute])* #[serde(rename = $text)] $variant),+
        }

        impl $name {
            #[cfg(test)]
            #[allow(dead_code, reason = "only the enums that are stored list their names")]
            pub const NAMES: &[&str] = &[$($text),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text),+ }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;
            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(format!("expected one of {}", [$($text),+].join(", "))),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(super) use named;

named!(FindingKind {
    #[default]
    QuotaLeak = "quota-leak",
    Churn = "churn",
    StuckGate = "stuck-gate",
    Unadmitted = "unadmitted",
    Stalled = "stalled",
});

named!(
    Cause {
        #[default]
        Recreated = "recreated",
        EvictedRepeatedly = "evicted-repeatedly",
        RestartedRepeatedly = "restarted-repeatedly",
        WriteStorm = "write-storm",
        WritesRefused = "writes-refused",
        EvictionStuck = "eviction-stuck",
        OwnerFinished = "owner-finished",
        OwnerGone = "owner-gone",
        NoPods = "no-pods",
        PodsNotRunning = "pods-not-running",
        PartlyRunning = "partly-running",
        Inherited = "inherited",
        NotRemoved = "not-removed",
        NoWorkload = "no-workload",
        FinishedWorkload = "finished-workload",
        BeyondQuota = "beyond-quota",
        Unqueued = "unqueued",
        Finalizer = "finalizer",
        Suspended = "suspended",
        Admission = "admission",
        Inadmissible = "inadmissible",
        QueueInactive = "queue-inactive",
        Starved = "starved",
        AdmissionCheck = "admission-check",
        Controller = "controller",
    }
);

named!(State { #[default] Pending = "pending", Firing = "firing", Resolved = "resolved" });

named!(Outcome {
    #[default]
    Recovered = "recovered",
    Removed = "removed",
    Retracted = "retracted",
    KilledWhileStuck = "killed-while-stuck",
    /// Kueue gave up on the job, which will not run until someone reactivates it.
    Deactivated = "deactivated",
});

impl Outcome {
    /// Whether the finding ended because the job was lost, so that someone still has to act.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::KilledWhileStuck | Self::Deactivated)
    }
}

named!(
    /// From the mildest to the worst.
    Severity {
        /// A submitter's own mistake. It reaches no receiver unless a route names it, and leaves the exit status alone.
        Info = "info",
        #[default]
        Warning = "warning",
        Critical = "critical",
    }
);

named!(Confidence { #[default] Suspected = "suspected", Confirmed = "confirmed" });

impl Confidence {
    pub fn is_surer_than(self, other: Self) -> bool {
        (self, other) == (Self::Confirmed, Self::Suspected)
    }
}

/// Every pair of kind and cause. `docs/findings.md` has a section for each, with the anchor `<kind>-<cause>`.
pub const CAUSES: [(FindingKind, Cause); 26] = [
    (FindingKind::Churn, Cause::Recreated),
    (FindingKind::Churn, Cause::EvictedRepeatedly),
    (FindingKind::Churn, Cause::RestartedRepeatedly),
    (FindingKind::Churn, Cause::WriteStorm),
    (FindingKind::Churn, Cause::WritesRefused),
    (FindingKind::QuotaLeak, Cause::EvictionStuck),
    (FindingKind::QuotaLeak, Cause::OwnerFinished),
    (FindingKind::QuotaLeak, Cause::OwnerGone),
    (FindingKind::QuotaLeak, Cause::NoPods),
    (FindingKind::QuotaLeak, Cause::PodsNotRunning),
    (FindingKind::QuotaLeak, Cause::PartlyRunning),
    (FindingKind::StuckGate, Cause::Inherited),
    (FindingKind::StuckGate, Cause::NotRemoved),
    (FindingKind::StuckGate, Cause::NoWorkload),
    (FindingKind::Unadmitted, Cause::FinishedWorkload),
    (FindingKind::Unadmitted, Cause::NoWorkload),
    (FindingKind::Unadmitted, Cause::BeyondQuota),
    (FindingKind::Unadmitted, Cause::Unqueued),
    (FindingKind::Stalled, Cause::Finalizer),
    (FindingKind::Stalled, Cause::Suspended),
    (FindingKind::Stalled, Cause::Admission),
    (FindingKind::Stalled, Cause::Inadmissible),
    (FindingKind::Stalled, Cause::QueueInactive),
    (FindingKind::Stalled, Cause::Starved),
    (FindingKind::Stalled, Cause::AdmissionCheck),
    (FindingKind::Stalled, Cause::Controller),
];
