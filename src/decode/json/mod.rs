//! Reads the wanted parts of a JSON text and jumps over the rest.
//!
//! What is read is checked in full. What is jumped over need only close its strings and brackets. Reading never
//! fails: a missing or mistyped value reads as absent, and bad syntax marks the `Document` as broken.

mod digest;
mod index;
mod time;

use std::{borrow::Cow, cell::Cell};

pub use index::{Index, Kernel};

use crate::model::{Id, Sym, Time};

/// No Kubernetes name is longer, and longer text is cut so that it cannot fill the engine's memory.
const LONGEST_NAME: usize = 512;

/// The longest text that a `Document` can address.
pub const LONGEST_TEXT: usize = u32::MAX as usize;

pub struct Document<'a> {
    text: &'a [u8],
    index: &'a Index,
    broken: Cell<bool>,
}

/// A value in a document, or the absence of one.
#[derive(Clone, Copy)]
pub struct Json<'a> {
    document: &'a Document<'a>,
    start: u32,
    end: u32,
}

impl<'a> Document<'a> {
    pub fn new(text: &'a [u8], index: &'a mut Index) -> Self {
        let text = &text[..text.len().min(LONGEST_TEXT)];
        index.build(text);
        Self { text, index, broken: Cell::new(false) }
    }

    pub fn balanced(&self) -> bool {
        self.index.balanced
    }

    /// It closes more brackets than it opens, as the rest of a record that lost its start does.
    pub fn headless(&self) -> bool {
        self.index.headless
    }

    /// The value that starts at `start`, taken to reach the text's end until `members` or `elements` finds its own.
    pub fn root(&self, start: usize) -> Json<'_> {
        self.span(start, self.text.len())
    }

    /// Where the value that starts at `start` ends, if it does.
    pub fn end_of(&self, start: usize) -> Option<usize> {
        self.value_end(start)
    }

    #[inline(always)]
    fn span(&self, start: usize, end: usize) -> Json<'_> {
        Json { document: self, start: start as u32, end: end as u32 }
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        if at < self.text.len() { self.text[at] } else { 0 }
    }

    /// The first byte at or after `at` that is not white space, and its place.
    #[inline(always)]
    fn token(&self, mut at: usize) -> (u8, usize) {
        loop {
            let byte = self.byte(at);
            if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
                return (byte, at);
            }
            at += 1;
        }
    }

    /// The closing quote of the string that opens at `open`, and whether the string has escapes.
    #[inline(always)]
    fn closing_quote(&self, open: usize) -> Option<(usize, bool)> {
        let (mut at, mut escaped) = (open, false);
        loop {
            at = self.index.next_stop(at + 1)?;
            if self.byte(at) == b'"' {
                return Some((at, escaped));
            }
            escaped = true;
        }
    }

    #[inline(always)]
    fn value_end(&self, start: usize) -> Option<usize> {
        match self.byte(start) {
            b'"' => Some(self.closing_quote(start)?.0 + 1),
            b'{' | b'[' if self.byte(start + 1) | 0x20 == b'}' => Some(start + 2),
            b'{' | b'[' => Some(self.index.closing(start)? + 1),
            _ => self.scalar_end(start),
        }
    }

    /// The value, if the text at `at` is exactly the separator, the quoted key and a colon, and a value follows.
    #[inline(always)]
    fn member_at(&self, at: usize, separator: u8, key: &str) -> Option<Json<'_>> {
        let start = at + key.len() + 4;
        let [first, b'"', found @ .., b'"', b':'] = self.text.get(at..start)? else { return None };
        (*first == separator && found == key.as_bytes()).then(|| Some(self.span(start, self.value_end(start)?)))?
    }

    fn scalar_end(&self, start: usize) -> Option<usize> {
        let rest = self.text.get(start..)?;
        let length = match rest {
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => 4,
            [b'f', b'a', b'l', b's', b'e', ..] => 5,
            [b'-' | b'0'..=b'9', ..] => {
                rest.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E')).count()
            }
            _ => return None,
        };
        Some(start + length)
    }

    /// Marks the document as broken, and gives its end as the place to go on from.
    #[cold]
    fn fail(&self) -> usize {
        self.broken.set(true);
        self.text.len()
    }

    #[cold]
    fn unescape(&self, quoted: &[u8]) -> String {
        serde_json::from_str(&String::from_utf8_lossy(quoted)).unwrap_or_else(|_| {
            self.fail();
            String::new()
        })
    }
}

impl<'a> Json<'a> {
    #[inline(always)]
    pub fn absent(self) -> Self {
        Self { start: 0, end: 0, ..self }
    }

    #[inline(always)]
    fn first(self) -> u8 {
        if self.start < self.end { self.document.byte(self.start as usize) } else { 0 }
    }

    #[inline(always)]
    pub fn raw(self) -> &'a [u8] {
        self.document.text.get(self.start as usize..self.end as usize).unwrap_or_default()
    }

    /// Its place in the document's text.
    pub fn start(self) -> usize {
        self.start as usize
    }

    /// The same value, now that its end is known.
    pub fn ending_at(self, end: usize) -> Self {
        Self { end: end as u32, ..self }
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
            b'"' => self.end - self.start > 2,
            b'{' | b'[' => !matches!(self.document.token(self.start() + 1).0, b'}' | b']'),
            _ => false,
        }
    }

    /// Visits an object's members, and gives the object's end. A value that is cut off is visited as far as it goes.
    #[inline(always)]
    pub fn members(self, mut visit: impl FnMut(&[u8], Json<'a>)) -> usize {
        if !self.is_object() {
            return self.end as usize;
        }
        let document = self.document;
        let (mut byte, mut at) = document.token(self.start() + 1);
        if byte == b'}' {
            return at + 1;
        }
        loop {
            let (b'"', Some((close, escaped))) = (byte, document.closing_quote(at)) else { return document.fail() };
            let (b':', colon) = document.token(close + 1) else { return document.fail() };
            let start = document.token(colon + 1).1;
            let end = document.value_end(start).unwrap_or_else(|| document.fail());
            let unescaped;
            let key = if escaped {
                unescaped = document.unescape(&document.text[at..=close]);
                unescaped.as_bytes()
            } else {
                &document.text[at + 1..close]
            };
            visit(key, document.span(start, end));
            match document.token(end) {
                (b',', comma) => (byte, at) = document.token(comma + 1),
                (b'}', close) => return close + 1,
                _ => return document.fail(),
            }
        }
    }

    /// Like `pick`, and gives the object's end too. It is faster where the object is compact and its keys come in this
    /// order: the CPU then knows where a value starts without waiting for the search for the key's end.
    #[inline(always)]
    pub fn pick_in_order<const N: usize>(self, keys: [&str; N]) -> ([Self; N], usize) {
        let (document, mut values) = (self.document, [self.absent(); N]);
        let (mut at, mut separator) = (self.start(), b'{');
        macro_rules! unrolled {
            ($($n:literal)*) => {$(
                if $n < N && let Some(value) = document.member_at(at, separator, keys[$n.min(N - 1)]) {
                    (values[$n.min(N - 1)], at, separator) = (value, value.end as usize, b',');
                }
            )*};
        }
        if self.is_object() {
            unrolled!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17);
        }
        if separator == b',' && document.byte(at) == b'}' { (values, at + 1) } else { self.pick_in_any_order(keys) }
    }

    #[inline(never)]
    fn pick_in_any_order<const N: usize>(self, keys: [&str; N]) -> ([Self; N], usize) {
        let mut values = [self.absent(); N];
        let end = self.members(|key, value| {
            if let Some(n) = keys.iter().position(|wanted| wanted.as_bytes() == key) {
                values[n] = value;
            }
        });
        (values, end)
    }

    /// An array's elements; none for anything else. One that is cut off comes as far as it goes.
    pub fn elements(self) -> impl Iterator<Item = Json<'a>> {
        let document = self.document;
        let mut next = (self.is_array() && self.is_filled()).then_some(self.start() + 1);
        std::iter::from_fn(move || {
            let start = document.token(next.take()?).1;
            let end = document.value_end(start).unwrap_or_else(|| document.fail());
            match document.token(end) {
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

    /// A string's bytes, which may not be UTF-8; empty for anything else.
    #[inline(always)]
    pub fn bytes(self) -> Cow<'a, [u8]> {
        match self.raw() {
            [b'"', inner @ .., b'"']
                if self.document.index.next_stop(self.start() + 1) == Some(self.end as usize - 1) =>
            {
                Cow::Borrowed(inner)
            }
            quoted @ [b'"', ..] => Cow::Owned(self.document.unescape(quoted).into_bytes()),
            _ => Cow::Borrowed(&[]),
        }
    }

    /// A string's text; empty for anything else.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        match self.bytes() {
            // SAFETY: ASCII is UTF-8.
            Cow::Borrowed(bytes) if bytes.is_ascii() => Cow::Borrowed(unsafe { str::from_utf8_unchecked(bytes) }),
            Cow::Borrowed(bytes) => String::from_utf8_lossy(bytes),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8(bytes).unwrap_or_default()),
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
        (!text.is_empty()).then(|| Id::new(&text[..text.floor_char_boundary(LONGEST_NAME)]))
    }

    /// A string that is one word of letters and digits, as reasons are; else empty.
    pub fn word(self) -> Sym {
        let text = self.text();
        let is_word = text.len() <= 128 && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if is_word { Sym::new(&text) } else { Sym::default() }
    }

    pub fn time(self) -> Option<Time> {
        self.is_string().then(|| time::parse(&self.bytes()))?
    }

    /// The text of a number or of a string: exports turn either into the other.
    pub fn numeral(self) -> Cow<'a, str> {
        if matches!(self.first(), b'-' | b'0'..=b'9') { String::from_utf8_lossy(self.raw()) } else { self.text() }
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
        if self.document.index.depth_bound <= limit {
            return false;
        }
        let (mut at, mut depth) = (self.start(), 0usize);
        while at < self.end as usize && depth <= limit {
            match self.document.byte(at) {
                b'"' => at = self.document.closing_quote(at).map_or(LONGEST_TEXT - 1, |(close, _)| close),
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
    Sym::new(&text[..text.floor_char_boundary(LONGEST_NAME)])
}
