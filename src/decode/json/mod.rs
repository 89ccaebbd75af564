//! Reads the wanted parts of a JSON text and jumps over the rest.
//!
//! What is read is checked in full. What is jumped over need only close its strings and brackets. Reading never
//! fails: a missing or mistyped value reads as absent, and bad syntax marks the `Document` as broken.

mod digest;
mod document;
mod escapes;
mod index;
mod members;
mod time;

use std::borrow::Cow;

pub use document::Document;
use document::{LONGEST_TEXT, Next};
pub use index::{Index, Kernel};
pub use members::Members;
pub use time::in_utc as time_in_utc;

use crate::model::{Id, Sym, Time};

/// No Kubernetes name is longer, and longer text is cut so that it cannot fill the engine's memory.
const LONGEST_NAME: usize = 512;

/// A value in a document, or the absence of one.
#[derive(Clone, Copy)]
pub struct Json<'a> {
    document: &'a Document<'a>,
    /// The start in the low half and the end in the high one. With two fields, the value is passed in registers.
    span: u64,
}

impl<'a> Json<'a> {
    #[inline(always)]
    pub fn absent(self) -> Self {
        Self { span: 0, ..self }
    }

    #[inline(always)]
    fn first(self) -> u8 {
        if self.start() < self.end() { self.document.scan.byte(self.start()) } else { 0 }
    }

    #[inline(always)]
    pub fn raw(self) -> &'a [u8] {
        self.document.scan.text.get(self.start()..self.end()).unwrap_or_default()
    }

    /// Its place in the document's text.
    #[inline(always)]
    pub fn start(self) -> usize {
        self.span as u32 as usize
    }

    #[inline(always)]
    fn end(self) -> usize {
        (self.span >> 32) as usize
    }

    /// The same value, with its true end in place of the end of the text.
    pub fn ending_at(self, end: usize) -> Self {
        self.document.span(self.start(), end)
    }

    /// Whether bad syntax was met anywhere in the document since this was last asked.
    pub fn take_broken(self) -> bool {
        self.document.broken.take()
    }

    /// It is there, and is not null.
    #[inline(always)]
    pub fn exists(self) -> bool {
        !matches!(self.first(), 0 | b'n')
    }

    #[inline(always)]
    pub fn or(self, other: Self) -> Self {
        if self.exists() { self } else { other }
    }

    #[inline(always)]
    pub fn is_object(self) -> bool {
        self.first() == b'{'
    }

    pub fn is_array(self) -> bool {
        self.first() == b'['
    }

    #[inline(always)]
    pub fn is_string(self) -> bool {
        self.first() == b'"'
    }

    pub fn is_true(self) -> bool {
        self.first() == b't'
    }

    pub fn is_false(self) -> bool {
        self.first() == b'f'
    }

    /// It is a string, object or array with something in it.
    pub fn is_filled(self) -> bool {
        match self.first() {
            b'"' => self.end() - self.start() > 2,
            b'{' | b'[' => !matches!(self.document.scan.token(self.start() + 1).0, b'}' | b']'),
            _ => false,
        }
    }

    /// Visits an object's members, and gives the object's end. A value that is cut off is visited as far as it goes.
    #[inline(always)]
    pub fn members(self, mut visit: impl FnMut(&[u8], Json<'a>)) -> usize {
        if !self.is_object() {
            return self.end();
        }
        let (document, scan) = (self.document, self.document.scan);
        let (mut at, mut separator) = (self.start(), b'{');
        loop {
            let mut unescaped = None;
            let (key, start, end) = match scan.compact_member(at, separator) {
                Some(member) => member,
                None if separator == b',' && scan.byte(at) == b'}' => return at + 1,
                None => match document.any_member(at, separator) {
                    Next::Member(Cow::Borrowed(key), start, end) => (key, start, end),
                    Next::Member(Cow::Owned(key), start, end) => (&**unescaped.insert(key), start, end),
                    Next::End(end) => return end,
                },
            };
            visit(key, document.span(start, end));
            (at, separator) = (end, b',');
        }
    }

    /// Like `pick`, but faster where `try_in_order` succeeds.
    #[inline(always)]
    pub fn pick_in_order<const N: usize>(self, keys: &[&str; N]) -> [Self; N] {
        self.try_in_order("", keys).map_or_else(|| self.pick_in_any_order(keys), |(values, _)| values)
    }

    /// The values of these keys and the object's end, if it is compact and has no other keys, and they come in this
    /// order. The CPU then knows where a value starts without waiting for the search for the key's end.
    ///
    /// The object may have `opening` before them: its brace, and whole members that are none of these.
    #[inline(always)]
    pub fn try_in_order<const N: usize>(self, opening: &str, keys: &[&str; N]) -> Option<([Self; N], usize)> {
        let (document, mut values) = (self.document, [self.absent(); N]);
        let (scan, mut at, mut separator) = (document.scan, self.start(), b'{');
        if !opening.is_empty() && self.raw().starts_with(opening.as_bytes()) {
            (at, separator) = (at + opening.len(), b',');
        }
        macro_rules! unrolled {
            ($($n:literal)*) => {$(
                if $n < N && let Some((start, end)) = scan.member_at(at, separator, keys[$n.min(N - 1)]) {
                    (values[$n.min(N - 1)], at, separator) = (document.span(start, end), end, b',');
                }
            )*};
        }
        if self.is_object() {
            unrolled!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        }
        (separator == b',' && document.scan.byte(at) == b'}').then_some((values, at + 1))
    }

    #[inline(never)]
    fn pick_in_any_order<const N: usize>(self, keys: &[&str; N]) -> [Self; N] {
        let mut values = [self.absent(); N];
        self.members(|key, value| {
            if let Some(n) = keys.iter().position(|wanted| wanted.as_bytes() == key) {
                values[n] = value;
            }
        });
        values
    }

    /// An array's elements; none for anything else. One that is cut off comes as far as it goes.
    pub fn elements(self) -> impl Iterator<Item = Json<'a>> {
        let document = self.document;
        let mut next = (self.is_array() && self.is_filled()).then_some(self.start() + 1);
        std::iter::from_fn(move || {
            let start = document.scan.token(next.take()?).1;
            let end = document.scan.value_end(start).unwrap_or_else(|| document.fail());
            match document.scan.token(end) {
                (b',', comma) => next = Some(comma + 1),
                (b']', _) => {}
                _ => _ = document.fail(),
            }
            (start < end).then(|| document.span(start, end))
        })
    }

    /// The values of these keys, in one pass.
    #[inline(always)]
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        let mut values = [self.absent(); N];
        self.members(
            #[inline(always)]
            |key, value| {
                let mut n = 0;
                while n < N {
                    if key == keys[n].as_bytes() {
                        values[n] = value;
                        break;
                    }
                    n += 1;
                }
            },
        );
        values
    }

    pub fn get(self, key: &str) -> Self {
        let [value] = self.pick([key]);
        value
    }

    /// The value at a dotted path.
    pub fn at(self, path: &str) -> Self {
        path.split('.').fold(self, Self::get)
    }

    /// The content of a string that has no escapes; empty for what is no string.
    #[inline(always)]
    fn plain(self) -> Option<&'a [u8]> {
        match self.raw() {
            [b'"', inner @ .., b'"'] => {
                (self.document.scan.stops.next(self.start() + 1) == Some(self.end() - 1)).then_some(inner)
            }
            [b'"', ..] => None,
            _ => Some(&[]),
        }
    }

    /// A string's bytes, which may not be UTF-8; empty for anything else.
    #[inline(always)]
    pub fn bytes(self) -> Cow<'a, [u8]> {
        self.plain().map_or_else(|| self.document.unescape(self.start(), self.end() - 1).into(), Cow::Borrowed)
    }

    /// A string's text; empty for anything else.
    #[inline(always)]
    pub fn text(self) -> Cow<'a, str> {
        let first = self.start() + 1;
        match (self.plain(), self.document.ascii) {
            (Some(bytes), Some(ascii)) => Cow::Borrowed(ascii.get(first..first + bytes.len()).unwrap_or_default()),
            (Some(bytes), None) => lossy(bytes),
            (None, _) => Cow::Owned(lossy(&self.bytes()).into_owned()),
        }
    }

    #[inline(always)]
    pub fn is(self, text: &str) -> bool {
        *self.bytes() == *text.as_bytes()
    }

    pub fn sym(self) -> Sym {
        name(&self.text())
    }

    pub fn id(self) -> Option<Id> {
        let text = self.text();
        (!text.is_empty()).then(|| Id::new(cut(&text)))
    }

    /// A string that is one word of letters and digits, as reasons are; else empty.
    pub fn word(self) -> Sym {
        let text = self.text();
        let is_word = text.len() <= 128 && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if is_word { Sym::new(&text) } else { Sym::default() }
    }

    pub fn time(self) -> Option<Time> {
        let [b'"', inner @ .., b'"'] = self.raw() else { return None };
        time::in_utc(inner).or_else(|| time::parse(&self.bytes()))
    }

    /// A time that may lack its zone, from a producer that is known to write UTC.
    pub fn time_in_utc(self) -> Option<Time> {
        self.time().or_else(|| time::parse(&[&self.bytes()[..], b"Z"].concat()))
    }

    /// The text of a number or of a string: exports turn either into the other.
    pub fn numeral(self) -> Cow<'a, str> {
        if matches!(self.first(), b'-' | b'0'..=b'9') { lossy(self.raw()) } else { self.text() }
    }

    /// A whole number that is not negative, also as `3.0` or `"3"`.
    pub fn number(self) -> Option<u64> {
        let raw = self.raw();
        if (1..20).contains(&raw.len()) && raw.iter().all(u8::is_ascii_digit) {
            return Some(raw.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0')));
        }
        let text = self.numeral();
        let whole = |number: &f64| *number >= 0.0 && number.fract() == 0.0;
        text.parse().ok().or_else(|| text.parse().ok().filter(whole).map(|number| number as u64))
    }

    pub fn count(self) -> Option<u32> {
        self.number().map(|number| number.try_into().unwrap_or(u32::MAX))
    }

    pub fn is_deeper_than(self, limit: usize) -> bool {
        if self.document.scan.index.depth_bound <= limit {
            return false;
        }
        let (mut at, mut depth) = (self.start(), 0usize);
        while at < self.end() && depth <= limit {
            match self.document.scan.byte(at) {
                b'"' => at = self.document.scan.closing_quote(at).map_or(LONGEST_TEXT - 1, |(close, _)| close),
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            at += 1;
        }
        depth > limit
    }
}

/// A name from the input, cut to a sane length.
pub fn name(text: &str) -> Sym {
    Sym::new(cut(text))
}

pub fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_NAME)]
}

/// The bytes as text, with a replacement for what is not UTF-8.
pub fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0
}
