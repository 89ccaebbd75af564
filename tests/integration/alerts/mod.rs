//! Alert delivery, `check`, and who may write and read.

mod access;
mod alertmanager;
mod api_server;
mod audit;
mod blocked_log;
mod check;
mod mocks;
mod on_call;
mod people;
mod webhook;

use std::fs;

use tempfile::TempDir;

/// A temporary folder for the files that a configuration names.
struct Files(TempDir);

impl Files {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Writes the file, and gives its path.
    fn put(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.0.path().join(name);
        fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    }
}
