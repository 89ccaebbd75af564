//! The README's first build, from nothing but downloaded sources.

use std::path::Path;

use anyhow::Result;

use crate::measure::{self, Verdicts, show};

pub fn run(folder: &Path, verdicts: &mut Verdicts) -> Result<()> {
    let manifest = format!("--manifest-path={}", env!("CARGO_MANIFEST_PATH"));
    let target = format!("--target-dir={}", folder.display());
    let build =
        measure::run(&[env!("CARGO"), "build", "--no-default-features", "--locked", "--quiet", &manifest, &target])?;
    show("cargo build --no-default-features", format_args!("{:.0} s of CPU", build.cpu_seconds));
    verdicts.at_most("its time", build.seconds / 60.0, 5.0, "minutes");
    Ok(())
}
