//! What decoding gives: observations by cluster, counts, and the first few problems.

use std::fmt;

use crate::model::{Observation, Sym, Time};

/// How many problems a batch describes. The rest are only counted.
pub const PROBLEMS_KEPT: usize = 5;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decoded {
    /// One for each cluster that had a record, readable or not, in order of appearance.
    pub groups: Vec<Group>,
    pub problems: Vec<SkippedRecord>,
    /// How many of the unreadable records were past a limit of size or nesting.
    pub over_limit: u64,
    /// The `requestId` of a Firehose delivery, which the reply must echo.
    pub request_id: Option<String>,
    /// The log store that gave these records, if it marked its answer as partial.
    pub partial_from: Option<&'static str>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    /// The name that an envelope gave, unchecked. `None` stands for the source's own cluster.
    pub cluster: Option<Sym>,
    pub observations: Vec<Observation>,
    /// Audit records, Events and objects that were read, relevant or not.
    pub records: u64,
    pub unreadable: u64,
}

impl Group {
    pub fn latest_time(&self) -> Option<Time> {
        self.observations.iter().map(|observation| observation.time).max()
    }
}

/// Why a record was skipped. It never quotes the input.
#[derive(Clone, Debug, PartialEq)]
pub struct SkippedRecord {
    /// The line on which the record or its document starts, from 1.
    pub line: u64,
    /// The position in a list, from 1.
    pub item: Option<u64>,
    pub cause: String,
}

impl fmt::Display for SkippedRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.item {
            Some(item) => write!(f, "line {}, item {item}: {}", self.line, self.cause),
            None => write!(f, "line {}: {}", self.line, self.cause),
        }
    }
}

impl Decoded {
    pub fn records(&self) -> u64 {
        self.groups.iter().map(|group| group.records).sum()
    }

    pub fn unreadable(&self) -> u64 {
        self.groups.iter().map(|group| group.unreadable).sum()
    }
}

/// Why a whole body was turned down.
#[derive(Clone, Debug, PartialEq)]
pub enum Rejection {
    /// It unpacks to more than this many bytes.
    TooLarge(u64),
    /// A `forward` message of this version, which is newer than this program's.
    Newer(u64),
    /// More than this many of its records are unreadable.
    Unreadable(u64),
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge(limit) => write!(f, "more than the limit of {limit} bytes after decompression"),
            Self::Unreadable(limit) => write!(f, "more than {limit} lines or items that are not readable records"),
            Self::Newer(version) => write!(
                f,
                "a forwarded message of version {version}, but this kueuewatch reads up to version {}: upgrade it",
                super::forwarded::VERSION
            ),
        }
    }
}

impl std::error::Error for Rejection {}
