//! The state folder: its lock, its version, where its files are, and how all of them are replaced in one step.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail, ensure};

use super::Incident;
use crate::stored::VERSION;

const VERSION_FILE: &str = "version";
const DATABASE: &str = "state.redb";
const ALERTS: &str = "alerts.redb";
const ALERTS_COPY: &str = "alerts-copy.redb";
const LOG: &str = "log";
const ACKNOWLEDGED: &str = "acknowledged";
const INCIDENTS: &str = "corrupt";
const DRAFT: &str = "draft";

/// A state folder that no other process uses while this lives.
#[derive(Clone)]
pub struct Folder {
    path: PathBuf,
    lock: Arc<File>,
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
        let folder = Self { path: path.to_owned(), lock: Arc::new(lock) };
        if let Some(version) = folder.stated_version().with_context(cannot_use)? {
            ensure!(
                version <= VERSION,
                "the state folder {} has format version {version}, and this kueuewatch reads up to version {VERSION}: \
                 upgrade it, or use another folder",
                path.display()
            );
        }
        Ok(folder)
    }

    /// `None` if the file is missing or holds no version.
    fn stated_version(&self) -> io::Result<Option<u32>> {
        match fs::read(self.path.join(VERSION_FILE)) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).trim().parse().ok().filter(|version| *version > 0)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// `None` for a new folder. Where the file `version` is lost, the other files tell, and it is written again.
    pub(super) fn version(&self) -> io::Result<Option<u32>> {
        if let Some(version) = self.stated_version()? {
            return Ok(Some(version));
        }
        let version = if [self.alerts(), self.alerts_copy(), self.acknowledged()].iter().any(|path| path.exists()) {
            2
        } else if self.database().try_exists()? {
            1
        } else if fs::read_dir(self.log()).is_ok_and(|mut segments| segments.next().is_some()) {
            VERSION
        } else {
            return Ok(None);
        };
        tracing::warn!(version, "the state folder's file `version` was missing or unreadable, and is written again");
        self.write_version(version).map(|()| Some(version))
    }

    pub(super) fn write_version(&self, version: u32) -> io::Result<()> {
        let new = self.path.join("version.new");
        let mut file = File::create(&new)?;
        writeln!(file, "{version}")?;
        file.sync_all()?;
        fs::rename(new, self.path.join(VERSION_FILE))?;
        sync_folder(&self.path)
    }

    /// Makes an empty subfolder, in which the files of the present format are written while the old ones still hold.
    pub(super) fn begin_draft(&self) -> io::Result<Self> {
        self.discard_draft()?;
        let draft = Self { path: self.path.join(DRAFT), lock: self.lock.clone() };
        fs::create_dir_all(draft.log()).map(|()| draft)
    }

    pub(super) fn discard_draft(&self) -> io::Result<()> {
        remove_folder(&self.path.join(DRAFT))
    }

    /// Writes the present version. From this moment the draft's files are the ones that hold.
    pub(super) fn commit_draft(&self) -> io::Result<()> {
        sync_folder(&self.path.join(DRAFT))?;
        sync_folder(&self.path)?;
        self.write_version(VERSION)
    }

    /// Moves a committed draft's files over the old ones. After a crash it goes on with those that are left.
    pub(super) fn install_draft(&self, after_step: &dyn Fn()) -> io::Result<()> {
        let draft = self.path.join(DRAFT);
        for name in [ACKNOWLEDGED, ALERTS, DATABASE, LOG] {
            if draft.join(name).try_exists()? {
                if name == LOG {
                    remove_folder(&self.log())?;
                    after_step();
                }
                fs::rename(draft.join(name), self.path.join(name))?;
                sync_folder(&self.path)?;
                after_step();
            }
        }
        self.discard_draft()
    }

    pub(super) fn incident(&self) -> Incident {
        Incident::new(self.path.join(INCIDENTS))
    }

    pub(super) fn database(&self) -> PathBuf {
        self.path.join(DATABASE)
    }

    pub(super) fn alerts(&self) -> PathBuf {
        self.path.join(ALERTS)
    }

    pub(super) fn alerts_copy(&self) -> PathBuf {
        self.path.join(ALERTS_COPY)
    }

    pub(super) fn log(&self) -> PathBuf {
        self.path.join(LOG)
    }

    pub(super) fn acknowledged(&self) -> PathBuf {
        self.path.join(ACKNOWLEDGED)
    }

    pub(super) fn database_size(&self) -> u64 {
        space_taken(&self.database())
    }

    pub(super) fn size(&self) -> u64 {
        let segments = fs::read_dir(self.log()).into_iter().flatten().flatten().map(|entry| entry.path());
        segments.chain([self.database(), self.alerts(), self.alerts_copy()]).map(|path| space_taken(&path)).sum()
    }
}

pub(super) fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn remove_folder(path: &Path) -> io::Result<()> {
    if path.try_exists()? { fs::remove_dir_all(path) } else { Ok(()) }
}

/// Not the length, since redb grows its file in large steps and leaves a hole.
fn space_taken(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.blocks() * 512)
}
