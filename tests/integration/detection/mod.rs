//! What the rules find, and what they leave alone.

mod churn;
mod healthy;
pub mod lab;
mod leaks;
mod partial;
mod recordings;
mod remedies;
mod stuck;
mod unseen;
mod wording;
