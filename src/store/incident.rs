//! The damage that one start finds. What was damaged is kept under `corrupt/` with a report, and is never deleted.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

const REPORT: &str = "report.txt";

/// How many of a report's lines an alert quotes.
const QUOTED_LINES: usize = 5;

pub struct Incident {
    /// The folder of all incidents.
    parent: PathBuf,
    /// This one's own folder, which is made when there is something to put in it.
    place: Option<PathBuf>,
}

impl Incident {
    pub(super) fn new(parent: PathBuf) -> Self {
        Self { parent, place: None }
    }

    pub fn happened(&self) -> bool {
        self.place.is_some()
    }

    fn place(&mut self) -> io::Result<&Path> {
        let now = || chrono::Utc::now().format("%Y%m%dT%H%M%S%.3fZ").to_string();
        let place = self.place.get_or_insert_with(|| self.parent.join(now()));
        fs::create_dir_all(&place)?;
        Ok(place)
    }

    /// Logs what is damaged and what that costs, in full sentences, and adds it to the report.
    pub fn note(&mut self, loss: String) -> io::Result<()> {
        tracing::error!("the store is corrupt: {loss}");
        let mut report = File::options().create(true).append(true).open(self.place()?.join(REPORT))?;
        writeln!(report, "{loss}")?;
        report.sync_all()
    }

    fn place_for(&mut self, file: &Path) -> io::Result<PathBuf> {
        Ok(self.place()?.join(file.file_name().unwrap_or_default()))
    }

    /// Moves a file here, and gives its new path.
    pub(super) fn move_aside(&mut self, file: &Path) -> io::Result<PathBuf> {
        let aside = self.place_for(file)?;
        fs::rename(file, &aside).map(|()| aside)
    }

    /// Copies a file here, unless an earlier state of it is here already.
    pub(super) fn keep_copy(&mut self, file: &Path) -> io::Result<()> {
        let aside = self.place_for(file)?;
        if !aside.exists() {
            fs::copy(file, &aside).inspect_err(|_| drop(fs::remove_file(&aside)))?;
        }
        Ok(())
    }

    /// Sums up this incident, or else the latest of the past `period`. The process that found that one may have
    /// ended before it could send an alert.
    pub fn summary(&self, period: Duration) -> Option<String> {
        let recent = || {
            let places = fs::read_dir(&self.parent).ok()?.flatten().map(|entry| entry.path());
            let age = |place: &Path| place.join(REPORT).metadata().ok()?.modified().ok()?.elapsed().ok();
            places.filter(|place| age(place).is_some_and(|age| age < period)).max()
        };
        let place = self.place.clone().or_else(recent)?;
        let report = fs::read_to_string(place.join(REPORT)).unwrap_or_default();
        let quoted: Vec<_> = report.lines().take(QUOTED_LINES).collect();
        Some(format!("{} The full report and the damaged files are in {}.", quoted.join(" "), place.display()))
    }
}
