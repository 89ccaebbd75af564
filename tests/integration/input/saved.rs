//! Files as people save them give the findings of the clean file.

use super::*;

pub fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn encodings_and_compression_change_nothing() {
    let log = log();
    let windows = format!("\u{feff}{}", log.replace('\n', "\r\n"));
    let (first, second) = log.split_at(log.len() / 2);
    for (form, content) in [
        ("a byte-order mark and CRLF", windows.clone().into_bytes()),
        ("UTF-16 from PowerShell", utf16(&windows, u16::to_le_bytes)),
        ("big-endian UTF-16", utf16(&windows, u16::to_be_bytes)),
        ("gzip in two members", [gzip(first), gzip(second)].concat()),
        ("gzip inside zstd", zstd::encode_all(&gzip(&log)[..], 1).unwrap()),
        ("NULs from a truncation", [&[0; 5000], log.as_bytes()].concat()),
    ] {
        let run = analyze(content);
        assert_eq!((&run.report(), run.err.as_str()), (&*CLEAN, ""), "{form}");
    }
}

#[test]
fn layout_and_order_change_nothing() {
    let third = LINES.len() / 3;
    let pretty = joined(RECORDS.iter().map(|record| format!("{record:#}")));
    for (form, content) in [
        ("blank lines", log().replace('\n', "\n\n  \n")),
        ("pretty-printed", pretty.clone()),
        ("concatenated", LINES.concat()),
        ("an array", format!("{:#}", Value::from(RECORDS.clone()))),
        ("a banner", format!("Warning: Permanently added 'cp-1' {{ED25519}}\nexported: today\n\nAudit log:\n{pretty}")),
        ("newest first", joined(LINES.iter().rev())),
        ("overlapping exports", joined(&LINES[third..]) + &joined(&LINES[..2 * third])),
    ] {
        let report = analyze(content).report();
        assert_same_findings(&report, &CLEAN, form);
        assert_eq!(
            report["input"]["duplicates"] != CLEAN["input"]["duplicates"],
            form == "overlapping exports",
            "{form}"
        );
    }
}

#[test]
fn a_record_that_comes_far_too_late_for_one_pass_is_still_put_in_its_place() {
    let lease = |n: usize| {
        let target = format!(
            r#"{{"apiGroup":"coordination.k8s.io","resource":"leases","namespace":"kube-system","name":"apiserver-{}"}}"#,
            n % 3
        );
        let time = RECORDS.last().unwrap()["stageTimestamp"].to_string();
        format!(
            r#"{{"auditID":"{n}","verb":"update","objectRef":{target},"responseStatus":{{"code":200}},"stageTimestamp":{time}}}"#
        )
    };
    let filler = joined((0..30_000).map(lease));
    let (early, late) = LINES.split_at(LINES.len() / 2);
    let in_order = analyze(log() + &filler).report();
    assert_same_findings(&analyze(joined(late) + &filler + &joined(early)).report(), &in_order, "late");
    assert!(!recordings::fired(&in_order).is_empty());
}
