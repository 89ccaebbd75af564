//! A JSON text with its index: finds where tokens, strings and values end.

use std::{borrow::Cow, cell::Cell};

use super::{Index, Json, index::Stops};

/// The longest text that a `Document` can address.
pub const LONGEST_TEXT: usize = u32::MAX as usize;

pub struct Document<'a> {
    pub(super) scan: Scan<'a>,
    /// The whole text, if it is ASCII. Its strings then need no check for UTF-8.
    pub(super) ascii: Option<&'a str>,
    pub(super) broken: Cell<bool>,
}

/// The part of a document that never changes. A loop works on a copy, which can stay in registers.
#[derive(Clone, Copy)]
pub(super) struct Scan<'a> {
    pub text: &'a [u8],
    pub stops: Stops<'a>,
    pub index: &'a Index,
}

/// What follows an object's opening brace or one of its values.
pub(super) enum Next<'a> {
    /// A key, and the start and end of its value.
    Member(Cow<'a, [u8]>, usize, usize),
    End(usize),
}

impl<'a> Document<'a> {
    pub fn new(text: &'a [u8], index: &'a mut Index) -> Self {
        let text = &text[..text.len().min(LONGEST_TEXT)];
        let ascii = index.build(text);
        Self { scan: Scan { text, stops: index.stops(), index }, ascii, broken: Cell::new(false) }
    }

    pub fn balanced(&self) -> bool {
        self.scan.index.balanced
    }

    /// It closes more brackets than it opens, as the rest of a record that lost its start does.
    pub fn headless(&self) -> bool {
        self.scan.index.headless
    }

    /// The value that starts at `start`, taken to reach the text's end until `members` or `elements` finds its own.
    pub fn root(&self, start: usize) -> Json<'_> {
        self.span(start, self.scan.text.len())
    }

    /// Where the value that starts at `start` ends, if it does.
    pub fn end_of(&self, start: usize) -> Option<usize> {
        self.scan.value_end(start)
    }

    #[inline(always)]
    pub(super) fn span(&self, start: usize, end: usize) -> Json<'_> {
        Json { document: self, span: u64::from(start as u32) | (end as u64) << 32 }
    }

    /// Reads on from `at`, where the separator or the object's end is due, whatever the spacing and escapes.
    #[inline(never)]
    pub(super) fn any_member(&self, at: usize, separator: u8) -> Next<'a> {
        let scan = self.scan;
        let (byte, open) = match scan.token(at) {
            (b'}', close) => return Next::End(close + 1),
            (byte, at) if byte == separator => scan.token(at + 1),
            _ => return Next::End(self.fail()),
        };
        if (separator, byte) == (b'{', b'}') {
            return Next::End(open + 1);
        }
        let (b'"', Some((close, escaped))) = (byte, scan.closing_quote(open)) else { return Next::End(self.fail()) };
        let (b':', colon) = scan.token(close + 1) else { return Next::End(self.fail()) };
        let start = scan.token(colon + 1).1;
        let end = scan.value_end(start).unwrap_or_else(|| self.fail());
        let key = if escaped { self.unescape(open, close).into() } else { scan.text[open + 1..close].into() };
        Next::Member(key, start, end)
    }

    /// Marks the document as broken, and gives its end as the place to go on from.
    #[cold]
    pub(super) fn fail(&self) -> usize {
        self.broken.set(true);
        self.scan.text.len()
    }

    /// The content of the string that has its quotes at these places.
    #[inline(never)]
    pub(super) fn unescape(&self, open: usize, close: usize) -> Vec<u8> {
        self.scan.unescape(open, close).unwrap_or_else(|| {
            self.fail();
            vec![]
        })
    }
}

impl<'a> Scan<'a> {
    #[inline(always)]
    pub fn byte(self, at: usize) -> u8 {
        if at < self.text.len() { self.text[at] } else { 0 }
    }

    /// The first byte at or after `at` that is not white space, and its place.
    #[inline(always)]
    pub fn token(self, mut at: usize) -> (u8, usize) {
        loop {
            let byte = self.byte(at);
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
                return (byte, at);
            }
            at += 1;
            // Indentation is a third of a pretty-printed text.
            if let Some(ahead) = self.text[at..].first_chunk() {
                at += (u128::from_le_bytes(*ahead) ^ u128::from_le_bytes([b' '; 16])).trailing_zeros() as usize / 8;
            }
        }
    }

    /// The closing quote of the string that opens at `open`, and whether the string has escapes.
    #[inline(always)]
    pub fn closing_quote(self, open: usize) -> Option<(usize, bool)> {
        let stop = self.stops.next(open + 1)?;
        if self.byte(stop) == b'"' { Some((stop, false)) } else { Some((self.index.next_quote(stop)?, true)) }
    }

    #[inline(always)]
    pub fn value_end(self, start: usize) -> Option<usize> {
        match *self.text.get(start)? {
            b'"' => Some(self.closing_quote(start)?.0 + 1),
            b'{' | b'[' if self.byte(start + 1) | 0x20 == b'}' => Some(start + 2),
            b'{' | b'[' => Some(self.index.closing(start)? + 1),
            _ => scalar_end(self.text, start),
        }
    }

    /// The value's start and end, if the text at `at` is exactly the separator, the quoted key, a colon and a value.
    #[inline(always)]
    pub fn member_at(self, at: usize, separator: u8, key: &str) -> Option<(usize, usize)> {
        // Known to be small, the place needs no checks for overflow.
        let at = at as u32 as usize;
        let start = at + key.len() + 4;
        let (opening, rest) = self.text.get(at..start)?.split_first_chunk()?;
        let (found, closing) = rest.split_last_chunk()?;
        if *opening != [separator, b'"'] || found != key.as_bytes() || closing != b"\":" {
            return None;
        }
        Some((start, self.value_end(start)?))
    }

    /// Like `member_at`, for any short key without escapes, which it gives too.
    #[inline(always)]
    pub fn compact_member(self, at: usize, separator: u8) -> Option<(&'a [u8], usize, usize)> {
        let first = at as u32 as usize + 2;
        let window = self.stops.window(first).filter(|window| *window != 0)?;
        let close = first + window.trailing_zeros() as usize;
        let (opening, rest) = self.text.get(first - 2..close + 2)?.split_first_chunk()?;
        let (key, closing) = rest.split_last_chunk()?;
        if *opening != [separator, b'"'] || closing != b"\":" {
            return None;
        }
        Some((key, close + 2, self.value_end(close + 2)?))
    }
}

pub(super) fn scalar_end(text: &[u8], start: usize) -> Option<usize> {
    let rest = text.get(start..)?;
    let length = match rest {
        [b'-' | b'0'..=b'9', more @ ..] => {
            1 + more.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')).count()
        }
        _ if rest.starts_with(b"true") || rest.starts_with(b"null") => 4,
        _ if rest.starts_with(b"false") => 5,
        _ => return None,
    };
    Some(start + length)
}
