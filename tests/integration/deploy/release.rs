//! `deploy/release.sh` and `deploy/krew.sh`.

use std::process::Command;

use super::{documents, items, output_of, repository, text};

#[test]
#[ignore = "needs bash, tar and sha256sum"]
fn the_archive_has_a_checksum_the_program_completions_a_man_page_and_a_krew_manifest() {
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

    let mut krew = Command::new(repository("deploy/krew.sh"));
    let manifest = documents(&output_of(krew.args(["https://example.com/a", env!("CARGO_PKG_VERSION")]).arg(&out)));
    let [platform] = items(&manifest[0]["spec"]["platforms"]) else { panic!("{manifest:?}") };
    let name = text(&platform["uri"]).rsplit('/').next().unwrap();
    let sums = std::fs::read_to_string(out.join("SHA256SUMS")).unwrap();
    assert_eq!(sums, format!("{}  {name}\n", text(&platform["sha256"])));
    assert!(items(&platform["files"]).iter().all(|file| out.join(text(&file["from"])).is_file()));
}
