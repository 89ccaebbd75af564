//! Stable pseudonyms for users, namespaces and names.

use crate::model::{Report, Timeline, WasteRow};

pub fn redact(_report: &mut Report, _timelines: &mut [Timeline], _waste: &mut [WasteRow]) {}
