//! Undoes a string's escapes. Clouds hand over each record as a string, with an escape in every dozen bytes.

use super::document::Scan;

/// Copying this many bytes and keeping only some is faster than copying a number that varies.
const STRIDE: usize = 32;

impl Scan<'_> {
    /// The content of the string that has its quotes at `open` and `close`, unless one of its escapes is invalid.
    pub fn unescape(self, open: usize, close: usize) -> Option<Vec<u8>> {
        self.index.next_quote(open + 1).filter(|quote| *quote == close)?;
        let mut content = vec![0; close - open + STRIDE];
        let (mut length, mut at) = (0, open + 1);
        loop {
            let (read, written) = self.index.unescape_quotes(self.text.get(at..close)?, &mut content[length..]);
            (at, length) = (at + read, length + written);
            let stop = self.stops.next(at)?;
            let run = stop - at;
            match self.text[at..].first_chunk::<STRIDE>() {
                Some(stride) if run <= STRIDE => *content.get_mut(length..)?.first_chunk_mut()? = *stride,
                _ => content.get_mut(length..length + run)?.copy_from_slice(&self.text[at..stop]),
            }
            length += run;
            if stop == close {
                content.truncate(length);
                return Some(content);
            }
            let (character, size) = match self.text[stop..] {
                [b'\\', byte @ (b'"' | b'\\' | b'/'), ..] => (byte.into(), 2),
                ref escape => coded_character(escape)?,
            };
            (at, length) = (stop + size, length + character.encode_utf8(&mut content[length..]).len());
        }
    }
}

/// What an escape such as `\n` or `\u00e9` at the text's start stands for, and its length.
#[cold]
fn coded_character(text: &[u8]) -> Option<(char, usize)> {
    let unit = |text: &[u8]| {
        let digits = text.strip_prefix(b"\\u")?.first_chunk::<4>()?;
        digits.iter().try_fold(0, |sum, digit| Some(sum * 16 + char::from(*digit).to_digit(16)? as u16))
    };
    match text.strip_prefix(b"\\")?.first()? {
        b'n' => Some(('\n', 2)),
        b't' => Some(('\t', 2)),
        b'r' => Some(('\r', 2)),
        b'b' => Some(('\u{8}', 2)),
        b'f' => Some(('\u{c}', 2)),
        _ => {
            let character = char::decode_utf16(text.chunks(6).map_while(unit)).next()?.ok()?;
            Some((character, 6 * character.len_utf16()))
        }
    }
}
