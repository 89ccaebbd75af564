//! Recognises, by its two ends, a line of an API server's log that matters only for its time.
//!
//! Most of a log is reads and other programs' lease renewals. Whatever is in the least unusual is left to `audit`.

use std::sync::LazyLock;

use memchr::{memchr2, memmem::Finder, memrchr};

use super::json;
use crate::model::Time;

const OPENING: &[u8] = br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":""#;
const LEASES: &[u8] = b"/apis/coordination.k8s.io/v1/namespaces/";

/// The content of a string that has no escapes, and what follows `then` after it.
#[inline(always)]
fn string<'a>(text: &'a [u8], then: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let (content, rest) = text.split_at(memchr2(b'"', b'\\', text)?);
    Some((content, rest.strip_prefix(then)?))
}

/// Whether the path is that of a lease other than an API server's or Kueue's.
fn is_another_lease(uri: &[u8]) -> bool {
    let Some(rest) = uri.strip_prefix(LEASES) else { return false };
    let path = rest.split(|byte| *byte == b'?').next().unwrap_or_default();
    let name = memrchr(b'/', path).filter(|slash| path[..*slash].ends_with(b"/leases")).map(|slash| &path[slash + 1..]);
    name.is_some_and(|name| !name.starts_with(b"apiserver-") && !name.ends_with(b".kueue.x-k8s.io"))
}

/// The record's time, if it is such a line.
#[inline]
pub fn time_of_bystander(line: &[u8]) -> Option<Time> {
    static ID: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""auditID""#));
    static TIME: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#"Z","stageTimestamp":""#));

    let (_level, rest) = string(line.strip_prefix(OPENING)?, br#"","auditID":""#)?;
    let (_id, rest) = string(rest, br#"","stage":""#)?;
    let (_stage, rest) = string(rest, br#"","requestURI":""#)?;
    let (uri, rest) = string(rest, br#"","verb":""#)?;
    let (verb, rest) = string(rest, br#"","user":{"#)?;
    match verb {
        b"get" | b"list" | b"watch" => {}
        b"update" if is_another_lease(uri) => {}
        _ => return None,
    }
    // A line that was cut off may have the next record behind it.
    if ID.find(rest).is_some() {
        return None;
    }
    let tail = &rest[rest.len().saturating_sub(512)..];
    let (time, end) = tail[TIME.find(tail)? + TIME.needle().len()..].split_first_chunk::<27>()?;
    let is_whole = end == b"\"}" || end.starts_with(br#"","annotations":{"#) && end.ends_with(br#""}}"#);
    is_whole.then(|| json::time_in_utc(time)).flatten()
}

#[cfg(test)]
mod tests {
    use crate::decode::Decoder;

    /// A space after its first brace makes a record unusual, and changes nothing else.
    #[test]
    fn skimming_changes_nothing_wherever_a_line_is_cut_off_or_run_together() {
        let log = include_bytes!("../../fixtures/recordings/kueue-0.19-main/audit.jsonl.zst");
        let log = String::from_utf8(zstd::decode_all(&log[..]).unwrap()).unwrap();
        let (skimmed, others): (Vec<_>, Vec<_>) =
            log.lines().partition(|line| super::time_of_bystander(line.as_bytes()).is_some());
        assert!(skimmed.len() > 1000 && skimmed.iter().any(|line| line.contains("/leases/")));
        let read = |text: &str| Decoder::default().text(text.as_bytes());
        for line in &skimmed {
            assert_eq!(read(line), read(&line.replacen('{', "{ ", 1)));
        }
        let write = others.iter().find(|line| line.contains(r#""kind":"Workload""#)).unwrap();
        for line in [skimmed[0], skimmed[skimmed.len() - 1]] {
            for cut in 1..line.len() {
                assert_eq!(super::time_of_bystander(&line.as_bytes()[..cut]), None);
                assert_eq!(super::time_of_bystander([&line[..cut], write].concat().as_bytes()), None);
            }
        }
    }
}
