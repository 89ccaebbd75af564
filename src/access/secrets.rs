//! Reads the files that hold tokens, keys and certificates. No error shows what is in one.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustls::pki_types::{CertificateDer, pem::PemObject};

const LARGEST: u64 = 4 << 20;

/// The file's text, also if an editor or PowerShell saved it with a byte-order mark or as UTF-16.
pub fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    let read = File::open(path).and_then(|file| {
        DecodeReaderBytesBuilder::new().strip_bom(true).build(file.take(LARGEST)).read_to_string(&mut text)
    });
    read.with_context(|| format!("cannot read {}", shown(path)))?;
    Ok(text)
}

/// The secrets in a file, one on each line. There is at least one. Blank lines and `#` comments are skipped.
pub fn read_lines(path: &Path) -> Result<Vec<String>> {
    let text = read_text(path)?;
    let mut secrets = vec![];
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1..) {
        if !line.is_empty() && !line.starts_with('#') {
            let plain = line.bytes().all(|byte| byte.is_ascii_graphic());
            ensure!(plain, "{}:{number}: a secret must be alone on its line, in ASCII without spaces", shown(path));
            secrets.push(line.to_owned());
        }
    }
    ensure!(!secrets.is_empty(), "{} is empty", shown(path));
    Ok(secrets)
}

pub fn read_one(path: &Path) -> Result<String> {
    let mut secrets = read_lines(path)?;
    ensure!(secrets.len() == 1, "{} must hold one line, and has {}", shown(path), secrets.len());
    Ok(secrets.remove(0))
}

/// The certificates in a PEM file. There is at least one.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let parsed = CertificateDer::pem_slice_iter(read_text(path)?.as_bytes()).collect::<Result<Vec<_>, _>>();
    let certificates = parsed.ok().filter(|certificates| !certificates.is_empty());
    certificates.with_context(|| format!("{} holds no certificate in PEM format", shown(path)))
}

/// A path for an error message. One that names no file may be the secret itself, pasted in the wrong place.
fn shown(path: &Path) -> String {
    let text = path.to_string_lossy();
    let looks_like_a_path = !text.contains("://") && (path.is_absolute() || path.extension().is_some());
    if path.exists() || looks_like_a_path {
        text.into_owned()
    } else {
        "the file (give its path, not its content)".into()
    }
}
