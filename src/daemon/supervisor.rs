//! Starts the daemon's threads, and stops the daemon when one of its parts fails.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

use anyhow::anyhow;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct Supervisor {
    pub shutdown: CancellationToken,
    failure: Arc<Mutex<Option<anyhow::Error>>>,
}

impl Supervisor {
    /// Stops the daemon. If several parts fail, the first error is the one that the process reports.
    pub fn fail(&self, error: anyhow::Error) {
        self.failure.lock().unwrap().get_or_insert(error);
        self.shutdown.cancel();
    }

    pub fn outcome(&self) -> anyhow::Result<()> {
        self.failure.lock().unwrap().take().map_or(Ok(()), Err)
    }

    /// Starts a thread whose panic stops the daemon: without it, the daemon would look well and see nothing.
    pub fn thread(&self, name: &'static str, work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
        let supervisor = self.clone();
        let spawned = thread::Builder::new().name(name.into()).spawn(move || {
            if catch_unwind(AssertUnwindSafe(work)).is_err() {
                supervisor.fail(anyhow!("the {name} thread has crashed"));
            }
        });
        spawned.map_err(|error| self.fail(anyhow!("cannot start the {name} thread: {error}"))).ok()
    }
}
