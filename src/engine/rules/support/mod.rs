//! What the rules are written with, and what the layers above call them through.

mod finding;
mod known_bug;
mod leaks;
mod reason;
pub(super) mod registry;
mod remedy;
mod rivals;
mod rule;
pub(super) mod settings;
mod view;
mod witness;
mod wording;

pub use self::{
    finding::*,
    known_bug::KnownBug,
    leaks::*,
    reason::reason,
    remedy::{Edit, Standing},
    rivals::*,
    rule::*,
    settings::Settings,
    view::JobView,
    witness::Witnesses,
    wording::{FindingFacts, Words, counted, gate_list, gate_names, refusal_words},
};
