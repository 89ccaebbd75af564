//! Tests of the engine as a whole, and the scripted cluster that each rule's own tests use.

mod actors;
mod alerts;
mod chaos;
mod load;
mod outage;
mod pod_properties;
mod properties;
pub mod queues;
pub mod scene;
mod unseen;

use std::{collections::BTreeSet, sync::Arc};

use proptest::{prelude::ProptestConfig, test_runner::RngSeed};

use super::{Engine, Options, Timelines, rules::Rules};
use crate::model::CAUSES;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

pub fn engine(options: Options) -> Engine {
    Engine::new("test".into(), Arc::default(), Options { timelines: Timelines::All, usage: true, ..options })
}

#[test]
fn every_cause_has_one_rule_and_an_entry_in_the_runbook() {
    let mut found: Vec<_> = Rules::causes().map(|info| (info.kind, info.cause)).collect();
    found.sort();
    assert_eq!(found, Vec::from_iter(BTreeSet::from(CAUSES)));
    let runbook = include_str!("../../../docs/findings.md");
    for (kind, cause) in found {
        assert!(runbook.contains(&format!("\n### {kind}/{cause}\n")), "{kind}/{cause}");
    }
}
