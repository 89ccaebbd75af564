//! Where the knowledge of one kind comes from.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use crate::{
    model::{Kind, Role, Sym, Time},
    stored::{choice, record},
};

/// How long the engine waits for a kind's first list, and for any list of Workloads or pods.
const LIST_PATIENCE: Duration = Duration::from_secs(15 * 60);
/// How long it waits for any other list. The findings that do not rest on that kind must not be held back for long.
const RELIST_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct KindCoverage {
    pub kind: Kind,
    pub log: LogLevel,
    /// About when a write last came without its body.
    pub last_bodiless: Time,
    /// A write to its status came with a body.
    pub statuses_logged: bool,
    /// An object of this kind has had a Workload.
    pub owns_workloads: bool,
    /// When the list that is in progress began.
    pub listing: Option<Time>,
    /// That list is taking so long that the engine has gone on without it.
    pub is_overdue: bool,
    /// When a list began that has ended, while the objects that it did not have are still to be dealt with.
    pub unswept: Option<Time>,
    /// When the latest list ended.
    pub listed: Option<Time>,
    /// The namespaces that it covered. `None` stands for all.
    pub namespaces: Option<Arc<BTreeSet<Sym>>>,
    pub feed: Feed,
}

record!(KindCoverage as KindCoverageForm {
    "kind" kind: Kind,
    "log" log: LogLevel,
    "lastBodiless" last_bodiless: Time,
    "statusesLogged" statuses_logged: bool,
    "ownsWorkloads" owns_workloads: bool,
    "listing" listing: Option<Time>,
    "isOverdue" is_overdue: bool,
    "unswept" unswept: Option<Time>,
    "listed" listed: Option<Time>,
    "namespaces" namespaces: Option<Arc<BTreeSet<Sym>>>,
    "feed" feed: Feed,
});

impl KindCoverage {
    /// Until when the engine waits for the list that is in progress. `None` if it waits for none.
    pub(super) fn awaited_until(&self) -> Option<Time> {
        let is_vital = self.listed.is_none() || matches!(self.kind.role(), Role::Workload | Role::Pod);
        let began = self.listing.filter(|_| !self.is_overdue)?;
        Some(began + if is_vital { LIST_PATIENCE } else { RELIST_PATIENCE })
    }

    pub(super) fn lapse(&mut self, why: Sym) {
        self.feed = Feed::Lapsed { was_watched: self.feed.follows_list(), why };
    }

    /// Whether the latest list covered the namespace.
    pub fn lists(&self, namespace: &str) -> bool {
        self.listed.is_some()
            && (namespace.is_empty() || self.namespaces.as_ref().is_none_or(|names| names.contains(namespace)))
    }
}

/// How the audit log has shown the writes to a kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogLevel {
    #[default]
    Unlogged,
    /// Never with a body.
    Metadata,
    /// Always with a body.
    Bodies,
    /// Some records have no body, because they were truncated or the policy differs between them.
    Mixed,
}

choice!(LogLevel as LogLevelForm { "unlogged" Unlogged, "metadata" Metadata, "bodies" Bodies, "mixed" Mixed });

impl LogLevel {
    pub fn has_bodies(self) -> bool {
        matches!(self, Self::Bodies | Self::Mixed)
    }

    /// The level after one more record.
    pub(super) fn with(self, has_body: bool) -> Self {
        match (self, has_body) {
            (Self::Unlogged | Self::Bodies, true) => Self::Bodies,
            (Self::Unlogged | Self::Metadata, false) => Self::Metadata,
            (Self::Bodies, false) | (Self::Metadata, true) | (Self::Mixed, _) => Self::Mixed,
        }
    }
}

/// What the API server tells of a kind after its latest list.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Feed {
    /// Nothing: there was no list, or it was a snapshot.
    #[default]
    None,
    Watch,
    /// The kind cannot be listed or watched.
    Lapsed {
        was_watched: bool,
        why: Sym,
    },
}

choice!(Feed as FeedForm { "none" None, "watch" Watch, "lapsed" Lapsed { "wasWatched" was_watched: bool, "why" why: Sym } });

impl Feed {
    /// Whether a watch followed the latest list, even if it has lapsed since.
    pub fn follows_list(&self) -> bool {
        matches!(self, Self::Watch | Self::Lapsed { was_watched: true, .. })
    }

    pub fn lapse(&self) -> Option<&Sym> {
        match self {
            Self::Lapsed { why, .. } => Some(why),
            Self::None | Self::Watch => None,
        }
    }
}
