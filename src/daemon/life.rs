//! How the daemon comes to stop.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

use anyhow::anyhow;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct Life {
    pub shutdown: CancellationToken,
    failure: Arc<Mutex<Option<anyhow::Error>>>,
}

impl Life {
    /// Stops the daemon, which then ends with the first such error.
    pub fn fail(&self, error: anyhow::Error) {
        self.failure.lock().unwrap().get_or_insert(error);
        self.shutdown.cancel();
    }

    pub fn outcome(&self) -> anyhow::Result<()> {
        self.failure.lock().unwrap().take().map_or(Ok(()), Err)
    }

    /// Starts a thread whose panic stops the daemon: without it, the daemon would look well and see nothing.
    pub fn thread(&self, name: &'static str, work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
        let life = self.clone();
        let spawned = thread::Builder::new().name(name.into()).spawn(move || {
            if catch_unwind(AssertUnwindSafe(work)).is_err() {
                life.fail(anyhow!("the {name} thread has crashed"));
            }
        });
        spawned.map_err(|error| self.fail(anyhow!("cannot start the {name} thread: {error}"))).ok()
    }
}
