//! The state folder: its lock, its version, and what is done with damaged contents.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};

use super::damaged;

/// Raise this when an older program could misread the folder, and add a folder to `fixtures/state`.
const VERSION: u32 = 1;

const VERSION_FILE: &str = "version";
const DATABASE: &str = "state.redb";
const LOG: &str = "log";
const SET_ASIDE: &str = "corrupt";

/// A state folder that no other process uses while this lives.
#[derive(Clone)]
pub struct Folder {
    path: PathBuf,
    _lock: Arc<File>,
}

impl Folder {
    pub fn claim(path: &Path) -> anyhow::Result<Self> {
        let cannot_use = || format!("cannot use the state folder {}", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(cannot_use)?;
        let lock = File::options().create(true).append(true).open(path.join("lock")).with_context(cannot_use)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                bail!("the state folder {} is in use by another kueuewatch: give each its own", path.display())
            }
            Err(TryLockError::Error(error)) => return Err(error).with_context(cannot_use),
        }
        let folder = Self { path: path.to_owned(), _lock: Arc::new(lock) };
        if let Ok(Some(version)) = folder.version() {
            ensure!(
                version <= VERSION,
                "the state folder {} has format version {version}, and this kueuewatch reads up to version {VERSION}: \
                 upgrade it, or use another folder",
                path.display()
            );
        }
        Ok(folder)
    }

    fn version(&self) -> io::Result<Option<u32>> {
        match fs::read_to_string(self.path.join(VERSION_FILE)) {
            Ok(text) => text.trim().parse().map(Some).map_err(|_| damaged("the file `version` holds no number")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Makes what a new folder lacks.
    pub fn prepare(&self) -> io::Result<()> {
        fs::create_dir_all(self.log())?;
        if self.version()?.is_none() {
            let draft = self.path.join("version.new");
            let mut file = File::create(&draft)?;
            writeln!(file, "{VERSION}")?;
            file.sync_all()?;
            fs::rename(draft, self.path.join(VERSION_FILE))?;
        }
        File::options().create(true).append(true).open(self.database())?;
        File::open(&self.path)?.sync_all()
    }

    /// Moves the contents to a subfolder, in place of any that were moved before, and gives its path.
    pub fn set_aside(&self) -> io::Result<PathBuf> {
        let aside = self.path.join(SET_ASIDE);
        if aside.exists() {
            fs::remove_dir_all(&aside)?;
        }
        fs::create_dir(&aside)?;
        for name in [LOG, DATABASE, VERSION_FILE].into_iter().filter(|name| self.path.join(name).exists()) {
            fs::rename(self.path.join(name), aside.join(name))?;
        }
        Ok(aside)
    }

    pub(super) fn database(&self) -> PathBuf {
        self.path.join(DATABASE)
    }

    pub fn log(&self) -> PathBuf {
        self.path.join(LOG)
    }

    pub(super) fn database_size(&self) -> u64 {
        space_taken(&self.database())
    }

    pub(super) fn size(&self) -> u64 {
        let segments = fs::read_dir(self.log()).into_iter().flatten().flatten();
        self.database_size() + segments.map(|entry| space_taken(&entry.path())).sum::<u64>()
    }
}

/// Not the length, since redb grows its file in large steps and leaves a hole.
fn space_taken(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.blocks() * 512)
}
