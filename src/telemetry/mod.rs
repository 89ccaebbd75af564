//! What any part of a long-running command uses to report on itself: the log, and counters for the metrics.

mod counts;
pub mod logging;
mod throttle;

pub use counts::{ReasonCounts, histogram};
pub use throttle::Throttle;
