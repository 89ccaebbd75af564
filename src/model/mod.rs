//! The types that the other modules share. Nothing here does I/O.

mod actor;
#[allow(dead_code, reason = "`why` does not read it yet")]
mod answer;
mod attribution;
mod cause;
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
#[allow(dead_code, reason = "`top` does not read it yet")]
mod top;
#[allow(dead_code, reason = "`usage` does not read it yet")]
mod usage;
#[allow(dead_code, reason = "`workloads` does not read it yet")]
mod workloads;

pub use actor::*;
pub use answer::*;
pub use attribution::{RequestKind, WriteTrace};
pub use cause::*;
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
pub use usage::*;
pub use workloads::*;
