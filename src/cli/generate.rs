//! `kueuewatch generate`.

use std::{fs, io, path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::{CommandFactory, ValueEnum};
use clap_complete::Shell;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder to write `completions/` and `man/` into. It is created if need be
    folder: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let write = || -> io::Result<()> {
        let (completions, man) = (args.folder.join("completions"), args.folder.join("man"));
        fs::create_dir_all(&completions)?;
        fs::create_dir_all(&man)?;
        for shell in Shell::value_variants() {
            clap_complete::generate_to(*shell, &mut super::Cli::command(), "kueuewatch", &completions)?;
        }
        clap_mangen::generate_to(super::Cli::command(), man)
    };
    write().with_context(|| format!("cannot write to {}", args.folder.display()))?;
    Ok(ExitCode::SUCCESS)
}
