//! The types that the other modules share. Nothing here does I/O.

mod actor;
mod answer;
mod attribution;
mod cause;
mod filter;
mod id;
mod kind;
#[allow(dead_code, reason = "the engine does not read all the facts yet")]
mod object;
mod observation;
mod owners;
mod phrases;
mod report;
mod step;
mod sym;
mod time;
mod timeline;
mod top;
mod units;
mod usage;
mod workloads;

pub use actor::*;
pub use answer::*;
pub use attribution::{RequestKind, WriteTrace};
pub use cause::*;
pub use filter::*;
pub use id::*;
pub use kind::*;
pub use object::*;
pub use observation::*;
pub use owners::*;
pub use phrases::*;
pub use report::*;
pub use step::*;
pub use sym::*;
pub use time::*;
pub use timeline::*;
pub use top::*;
pub use units::*;
pub use usage::*;
pub use workloads::*;
