//! A value that is built from files, and built again when they change.
//!
//! It compares contents, since Kubernetes updates a mounted Secret by swapping a link, and looks only when it is used.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Result;
use tracing::{error, info};
use xxhash_rust::xxh3::xxh3_64;

const CHECK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Watched<T> {
    paths: Vec<PathBuf>,
    build: Box<dyn Fn() -> Result<T> + Send + Sync>,
    /// Takes the value's place while the files are unusable. Without one, the last good value stays.
    fallback: Option<Arc<T>>,
    state: Mutex<State<T>>,
}

struct State<T> {
    value: Arc<T>,
    contents: Vec<Option<u64>>,
    checked_at: Instant,
}

impl<T> Watched<T> {
    pub fn new(paths: Vec<PathBuf>, build: impl Fn() -> Result<T> + Send + Sync + 'static) -> Result<Self> {
        let state = State { contents: contents(&paths), value: Arc::new(build()?), checked_at: Instant::now() };
        Ok(Self { paths, build: Box::new(build), fallback: None, state: Mutex::new(state) })
    }

    pub fn falling_back_to(self, fallback: T) -> Self {
        Self { fallback: Some(Arc::new(fallback)), ..self }
    }

    pub fn get(&self) -> Arc<T> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.checked_at.elapsed() >= CHECK_EVERY {
            state.checked_at = Instant::now();
            let contents = contents(&self.paths);
            if contents != state.contents {
                state.contents = contents;
                state.value = self.rebuild().unwrap_or_else(|| state.value.clone());
            }
        }
        state.value.clone()
    }

    fn rebuild(&self) -> Option<Arc<T>> {
        match (self.build)() {
            Ok(value) => {
                info!(files = ?self.paths, "reloaded credentials");
                Some(Arc::new(value))
            }
            Err(error) => {
                let result = if self.fallback.is_some() { "none of them is accepted" } else { "the old ones stay" };
                error!("cannot reload credentials, so {result}: {error:#}");
                self.fallback.clone()
            }
        }
    }
}

fn contents(paths: &[PathBuf]) -> Vec<Option<u64>> {
    paths.iter().map(|path| fs::read(path).ok().map(|bytes| xxh3_64(&bytes))).collect()
}
