//! The daemon: sources feed the intake, one writer per cluster drives its engine, and readers get published views.

mod intake;

pub use intake::*;
