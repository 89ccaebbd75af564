//! Finds the JSON documents in a text: one a line, pretty-printed or run together, perhaps behind a prefix.

use std::sync::LazyLock;

use memchr::{memchr, memchr_iter, memmem, memrchr_iter};

use super::{
    envelope,
    json::{Document, Index},
    repair,
    sink::{Flaw, Sink},
    skim,
};

/// How an API server starts a record, in a file and in a webhook batch.
const RECORD_STARTS: [&[u8]; 3] =
    [br#"{"kind":"Event","apiVersion":"audit.k8s.io/"#, br#"{"level":"Metadata","#, br#"{"level":"Request"#];

/// Whether a JSON document can go on across this line end, judging by the characters on either side.
fn joins(text: &[u8], newline: usize) -> bool {
    matches!(text[..newline].trim_ascii_end().last(), Some(b'{' | b'[' | b':' | b','))
        || matches!(text[newline..].trim_ascii_start().first(), Some(b'}' | b']' | b':' | b','))
}

/// Strips white space, byte-order marks, and the NULs that truncating a log under its writer leaves.
fn trim_start(mut text: &[u8]) -> &[u8] {
    loop {
        text = match text {
            [0..=b' ', rest @ ..] | [0xef, 0xbb, 0xbf, rest @ ..] => rest,
            _ => return text,
        };
    }
}

fn line_length(text: &[u8]) -> usize {
    memchr(b'\n', text).unwrap_or(text.len())
}

/// Reads all the documents of a text, and counts its lines unless it is inside an envelope.
pub fn read(sink: &mut Sink, mut text: &[u8]) {
    let step = u64::from(sink.context.depth == 0);
    while !text.is_empty() && !sink.has_given_up() {
        let mut end = line_length(text);
        let (first_line, mut lines) = (sink.line, 0);
        if let Some(time) = skim::time_of_bystander(&text[..end]) {
            sink.bystander(time);
        } else if let Some(start) = opening(sink, &text[..end]) {
            if end < text.len() && joins(text, end) {
                (end, lines) = joined_lines(text, end);
            }
            unit(sink, &text[start..end], lines > 0);
        }
        sink.line = first_line + step * (lines + u64::from(end < text.len()));
        text = text.get(end + 1..).unwrap_or_default();
    }
}

/// Reads a text that is known to be one document, without asking at each line end whether it goes on.
pub fn read_document(sink: &mut Sink, text: &[u8]) {
    unit(sink, text, true);
    sink.line = 1 + memchr_iter(b'\n', text).count() as u64;
}

/// The first line end from `start` on that no document can go on across, and how many line ends come before it.
fn joined_lines(text: &[u8], start: usize) -> (usize, u64) {
    // A run of blank lines is judged once, at its first.
    let (mut lines, mut judged) = (0, start);
    for newline in memchr_iter(b'\n', &text[start..]).map(|at| start + at) {
        if newline >= judged && !matches!(text[..newline], [.., b',' | b'{']) {
            if !joins(text, newline) {
                return (newline, lines);
            }
            judged = text.len() - text[newline..].trim_ascii_start().len();
        }
        lines += 1;
    }
    (text.len(), lines)
}

/// Where a document starts on this line. A line that starts none is dealt with here.
#[inline(always)]
fn opening(sink: &mut Sink, line: &[u8]) -> Option<usize> {
    if line.starts_with(b"{\"") { Some(0) } else { unusual_opening(sink, line) }
}

fn unusual_opening(sink: &mut Sink, line: &[u8]) -> Option<usize> {
    let rest = trim_start(line);
    let indent = line.len() - rest.len();
    let follower = |at: usize| rest[at + 1..].trim_ascii_start().first();
    match rest.first()? {
        b'{' => return Some(indent),
        b'[' if matches!(follower(0), None | Some(b'{' | b'[' | b']' | b'"')) => return Some(indent),
        _ => {}
    }
    // A record may follow a prefix: a host name, a time or a stream's labels. A prefix that looks like JSON is the
    // remainder of a damaged record, and the object after it is only a part of that record.
    if let Some(at) = memchr_iter(b'{', rest).find(|at| matches!(follower(*at), None | Some(b'"'))) {
        let prefix = &rest[..at];
        if prefix.ends_with(b"\"") && rest[at..].starts_with(b"{\"\"") {
            csv_row(sink, rest);
            return None;
        }
        if matches!(prefix.last(), Some(b' ' | b'\t')) && memmem::find(prefix, b"\":").is_none() {
            return Some(indent + at);
        }
    }
    if !is_csv_header(rest) && !salvage(sink, rest) {
        sink.flaw(Flaw::NotJson);
    }
    None
}

/// It names the column in which Logs Insights or Splunk puts the record.
fn is_csv_header(line: &[u8]) -> bool {
    let mut names = line.trim_ascii_end().split(|byte| b",;\t\"".contains(byte));
    !line.contains(&b'{') && names.any(|name| name == b"@message" || name == b"_raw")
}

/// A row of a log console's CSV export, with the record in one of its fields. The line holds several rows if a
/// spreadsheet ended them with CR alone.
fn csv_row(sink: &mut Sink, line: &[u8]) {
    let quote = memmem::find(line, b"\"{\"\"").unwrap_or(0);
    let delimiter = quote.checked_sub(1).map_or(b',', |at| line[at]);
    let mut builder = csv::ReaderBuilder::new();
    for row in builder.has_headers(false).flexible(true).delimiter(delimiter).from_reader(&line[quote..]).byte_records()
    {
        match row.iter().flatten().find(|field| field.starts_with(b"{")) {
            Some(record) => envelope::text(sink, record),
            None => sink.flaw(Flaw::NotJson),
        }
    }
}

fn with_document<T>(sink: &mut Sink, text: &[u8], read: impl FnOnce(&mut Sink, &Document) -> T) -> T {
    let mut index = sink.spare_indexes.pop().unwrap_or_else(|| Index::new(sink.decoder.kernel));
    let result = read(sink, &Document::new(text, &mut index));
    sink.spare_indexes.push(index);
    result
}

/// Reads lines that belong together: one document, or several with no line end between them.
fn unit(sink: &mut Sink, text: &[u8], multiline: bool) {
    with_document(sink, text, |sink, document| {
        if !document.balanced() {
            // The time is taken, so that this is tried only once for a record.
            if let Some(closed) = sink.context.logged_at.take().and_then(|at| repair::close_cut_record(document, at)) {
                return envelope::text(sink, &closed);
            }
            // A line that was cut off after a comma or bracket only seems to go on in the next.
            if multiline && !matches!(text.get(line_length(text) + 1), Some(b' ' | b'\t' | b'"' | b']' | b'}')) {
                return line_by_line(sink, text);
            }
            if salvage(sink, text) {
                return;
            }
            if document.headless() && !multiline {
                return sink.flaw(Flaw::Broken);
            }
        }
        let (mut start, mut counted) = (0, 0);
        while !sink.has_given_up() {
            let end = envelope::document(sink, document, start);
            let rest = text.get(end..).unwrap_or_default();
            let Some(gap) = rest.iter().position(|byte| !matches!(byte, 0..=b' ' | b',' | b']')) else { return };
            start = end + gap;
            if multiline && sink.context.depth == 0 {
                sink.line += memchr_iter(b'\n', &text[counted..start]).count() as u64;
                counted = start;
            }
            if !matches!(text[start], b'{' | b'[') {
                return sink.flaw(Flaw::NotJson);
            }
        }
    });
}

fn line_by_line(sink: &mut Sink, text: &[u8]) {
    for line in text.split(|byte| *byte == b'\n') {
        if sink.has_given_up() {
            return;
        }
        if let Some(start) = opening(sink, line) {
            unit(sink, &line[start..], false);
        }
        sink.line += u64::from(sink.context.depth == 0);
    }
}

/// Looks for audit records inside a damaged text by their first bytes, and reads them. Gives whether it found one
/// anywhere but at the start.
fn salvage(sink: &mut Sink, text: &[u8]) -> bool {
    static FINDERS: LazyLock<[memmem::Finder; 3]> = LazyLock::new(|| RECORD_STARTS.map(memmem::Finder::new));
    let mut starts: Vec<_> = FINDERS.iter().flat_map(|finder| finder.find_iter(text)).collect();
    starts.sort_unstable();
    if starts.last().is_none_or(|last| *last == 0) {
        return false;
    }
    let (flaws, outer_item) = (sink.flaws, sink.context.item);
    for (n, start) in starts.iter().enumerate() {
        if sink.has_given_up() {
            break;
        }
        sink.context.item = Some(n as u64 + 1);
        let record = &text[*start..starts.get(n + 1).copied().unwrap_or(text.len())];
        with_document(sink, record, |sink, document| envelope::document(sink, document, 0));
    }
    sink.context.item = outer_item;
    if sink.flaws == flaws {
        sink.flaw(Flaw::Broken);
    }
    true
}

/// Where `split` may cut a text.
#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    BetweenLines,
    /// Failing that, between the items of a list, which then becomes two lists.
    AlsoInList,
    /// The text is known to start in a long list, so that is tried first.
    InList,
}

/// Moves the end of `head` into `tail`, so that both can be read apart. Fails if one document fills `head`.
///
/// It gives the number of items that stay in `head` if it split a list, and zero if it split between documents.
pub fn split(head: &mut Vec<u8>, tail: &mut Vec<u8>, cut: Cut) -> Option<u64> {
    let text = head.trim_ascii_end();
    let between_lines = || {
        let mut ends = memrchr_iter(b'\n', text).filter(|at| text[at + 1..].first().is_some_and(|byte| *byte > b' '));
        ends.find(|at| !joins(text, *at)).map(|newline| (newline + 1, &b""[..], vec![], 0))
    };
    let (at, closing, opening, items) = match cut {
        Cut::BetweenLines => between_lines(),
        Cut::AlsoInList => between_lines().or_else(|| split_inside(text)),
        Cut::InList => split_inside(text).or_else(between_lines),
    }?;
    tail.clear();
    tail.extend(opening);
    tail.extend_from_slice(&head[at + usize::from(!closing.is_empty())..]);
    head.truncate(at);
    head.extend_from_slice(closing);
    Some(items)
}

/// The place to split at, and if that is a comma, the text that closes the first part, the text that opens the second,
/// and the number of items before it.
fn split_inside(text: &[u8]) -> Option<(usize, &'static [u8], Vec<u8>, u64)> {
    let text_start = text.len() - trim_start(text).len();
    let opens = |at: usize| matches!(text.get(at), Some(b'{' | b'['));
    if !opens(text_start) {
        return None;
    }
    let mut index = Index::default();
    let document = Document::new(text, &mut index);
    let (mut start, mut next) = (text_start, None);
    while let Some(end) = opens(start).then(|| document.end_of(start)).flatten() {
        start = end + text[end..].iter().take_while(|byte| matches!(byte, 0..=b' ' | b',')).count();
        next = opens(start).then_some(start).or(next);
    }
    if let Some(start) = next {
        return Some((start, b"", vec![], 0));
    }
    let root = document.root(start);
    let lists = root.pick(["items", "events", "records", "results", "logEvents"]);
    let (list, closing) = match lists.into_iter().find(|list| list.is_array() && list.start() < 4096) {
        Some(list) => (list, &b"]}"[..]),
        None => (root, &b"]"[..]),
    };
    let ends = list.elements().map(|element| element.start() + element.raw().len());
    let (comma, items) = ends.zip(1..).filter(|(end, _)| text.get(*end) == Some(&b',')).last()?;
    let opening = text[start..=list.start()].iter().copied().filter(|byte| *byte != b'\n').collect();
    Some((comma, closing, opening, items))
}
