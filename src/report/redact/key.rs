//! The secret behind pseudonyms. Names are short, so a plain hash of one could be undone by trying likely names.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::rand::{SystemRandom, generate};
use tempfile::NamedTempFile;

const VARIABLE: &str = "KUEUEWATCH_REDACT_KEY";

/// The key from the environment, else the one kept for this user, which is made on first use.
pub fn load() -> String {
    if let Some(key) = env::var(VARIABLE).ok().filter(|key| !key.trim().is_empty()) {
        return key.trim().to_owned();
    }
    let random = generate::<[u8; 32]>(&SystemRandom::new()).expect("the system has a source of randomness");
    let fresh = BASE64_STANDARD.encode(random.expose());
    let folder = state_home().unwrap_or_else(|| "~/.local/state".into()).join("kueuewatch");
    kept(&folder, &fresh).unwrap_or_else(|error| {
        let folder = folder.display();
        eprintln!(
            "warning: cannot keep a key in {folder} ({error}), so pseudonyms differ between runs; set {VARIABLE}"
        );
        fresh
    })
}

fn state_home() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.or_else(|| Some(env::home_dir()?.join(".local/state")))
}

fn kept(folder: &Path, fresh: &str) -> io::Result<String> {
    if !folder.is_absolute() {
        return Err(io::Error::other("there is no home folder"));
    }
    let path = folder.join("redact.key");
    if !path.exists() {
        fs::create_dir_all(folder)?;
        // Only its owner can read a temporary file, and of two first runs at once, both get the winner's key.
        let mut file = NamedTempFile::new_in(folder)?;
        writeln!(file, "{fresh}")?;
        match file.persist_noclobber(&path) {
            Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => return Err(failure.error),
            _ => {}
        }
    }
    let key = fs::read_to_string(path)?.trim().to_owned();
    if key.is_empty() { Err(io::Error::other("redact.key is empty")) } else { Ok(key) }
}
