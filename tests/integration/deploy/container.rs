//! Runs the program with a container's arguments and files. Only mount points and other hosts' addresses change.

use std::{fs, path::Path};

use serde_json::Value;
use tempfile::TempDir;

use super::{items, output_of, text};
use crate::support::{daemon::Daemon, daemon::Launch, kueuewatch};

pub struct Container {
    args: Vec<String>,
    /// Paths and addresses in the container, with what stands for each here.
    stand_ins: Vec<(String, String)>,
    folder: TempDir,
}

impl Container {
    pub fn new(args: &Value) -> Self {
        let args = items(args).iter().map(|arg| text(arg).to_owned()).collect();
        Self { args, stand_ins: vec![], folder: TempDir::new().unwrap() }
    }

    pub fn replace(&mut self, theirs: &str, ours: &str) {
        self.stand_ins.push((theirs.into(), ours.into()));
    }

    pub fn mount(&mut self, at: &Value, source: &Path) {
        self.replace(text(at), source.to_str().unwrap());
    }

    /// Mounts a new folder with these files.
    pub fn mount_files(&mut self, at: &Value, files: &[(&str, &str)]) {
        let source = self.folder.path().join(self.stand_ins.len().to_string());
        fs::create_dir(&source).unwrap();
        files.iter().for_each(|(name, content)| fs::write(source.join(name), content).unwrap());
        self.mount(at, &source);
    }

    fn localize(&self, text: &str) -> String {
        self.stand_ins.iter().fold(text.to_owned(), |text, (theirs, ours)| text.replace(theirs, ours))
    }

    /// The arguments after the subcommand, which must be `command`.
    pub fn args(&self, command: &str) -> Vec<String> {
        assert_eq!(self.args[0], command);
        let localize = |arg: &String| {
            let arg = self.localize(arg);
            let Some(path) = arg.strip_prefix("--config=") else { return arg };
            let local = self.folder.path().join("config.yaml");
            fs::write(&local, self.localize(&fs::read_to_string(path).unwrap())).unwrap();
            // The tests listen on loopback. This shows that the file's own address would be allowed too.
            output_of(kueuewatch().arg("check").arg("--config").arg(&local));
            format!("--config={}", local.display())
        };
        self.args[1..].iter().map(localize).collect()
    }

    pub fn daemon(&self) -> Launch {
        Daemon::launch().args(self.args("serve"))
    }
}
