//! `deploy/release.sh`.

use std::process::Command;

use super::{output_of, repository};

#[test]
#[ignore = "needs bash, tar and sha256sum"]
fn the_archive_has_a_checksum_the_program_completions_and_a_man_page() {
    let folder = tempfile::tempdir().unwrap();
    let mut script = Command::new(repository("deploy/release.sh"));
    // Compressing a debug build well takes long.
    script.arg("out").current_dir(&folder).env("BINARY", env!("CARGO_BIN_EXE_kueuewatch")).env("GZIP", "-1");
    let archive = output_of(&mut script);
    let out = folder.path().join("out");
    assert!(output_of(Command::new("sha256sum").args(["-c", "SHA256SUMS"]).current_dir(&out)).ends_with("OK\n"));
    output_of(Command::new("tar").args(["-xzf", archive.trim()]).current_dir(&out));
    let unpacked = out.join(archive.trim().trim_end_matches(".tar.gz"));
    for file in ["LICENSE", "man/kueuewatch.1", "completions/kueuewatch.bash", "completions/_kueuewatch"] {
        assert!(unpacked.join(file).metadata().unwrap().len() > 0, "{file}");
    }
    assert!(output_of(Command::new(unpacked.join("kueuewatch")).arg("--version")).contains(env!("CARGO_PKG_VERSION")));
}
