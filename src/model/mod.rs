//! The types that the other modules share. Nothing here does I/O.

mod actor;
mod cause;
mod id;
mod kind;
#[allow(dead_code, reason = "the engine does not read all the facts yet")]
mod object;
mod observation;
mod owners;
mod report;
mod sym;
mod time;
mod timeline;

pub use actor::*;
pub use cause::*;
pub use id::*;
pub use kind::*;
pub use object::*;
pub use observation::*;
pub use owners::*;
pub use report::*;
pub use sym::*;
pub use time::*;
pub use timeline::*;
