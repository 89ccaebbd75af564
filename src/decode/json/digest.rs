//! A digest of a JSON value that ignores key order, spacing and escapes, since log shippers change all three.

use std::cell::RefCell;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{
    Json,
    document::{Scan, scalar_end},
};

const RECENT_SLOTS: usize = 4096;

thread_local! {
    /// Digests by the hash of their exact text. Most writes leave the spec as it was.
    static RECENT: RefCell<Vec<(u64, u64)>> = RefCell::new(vec![(0, 0); RECENT_SLOTS]);
}

impl Json<'_> {
    /// Zero for an absent value.
    pub fn digest(self) -> u64 {
        if !self.exists() {
            return 0;
        }
        let exact = xxh3_64(self.raw());
        RECENT.with_borrow_mut(|recent| {
            let slot = &mut recent[exact as usize % RECENT_SLOTS];
            if slot.0 != exact {
                match self.document.scan.digest(self.start()) {
                    Some(digest) => *slot = (exact, digest),
                    None => return self.document.fail() as u64,
                }
            }
            slot.1
        })
    }
}

fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a ^ 0x9e37_79b9_7f4a_7c15) * u128::from(b ^ 0xc2b2_ae3d_27d4_eb4f);
    product as u64 ^ (product >> 64) as u64
}

impl Scan<'_> {
    /// Sums, over all leaves, a hash of the leaf and the path to it. That takes one pass and no recursion.
    fn digest(self, mut at: usize) -> Option<u64> {
        // For each open bracket: the hash of the path to it, and for an array the number of elements so far.
        let mut open: smallvec::SmallVec<[(u64, Option<u64>); 16]> = smallvec::SmallVec::new();
        let (mut sum, mut path) = (0u64, 0);
        loop {
            let (byte, start) = self.token(at);
            let is_container = byte | 0x20 == b'{';
            if is_container && self.token(start + 1).0 != byte + 2 {
                open.push((path, (byte == b'[').then_some(0)));
                at = start + 1;
            } else {
                let (leaf, end) = match byte {
                    b'"' => self.string_hash(start)?,
                    _ if is_container => (byte.into(), self.token(start + 1).1 + 1),
                    _ => self.scalar_hash(start)?,
                };
                sum = sum.wrapping_add(mix(path, leaf));
                at = end;
                loop {
                    let Some((_, elements)) = open.last() else { return Some(sum) };
                    let (byte, place) = self.token(at);
                    at = place + 1;
                    match (byte, elements) {
                        (b',', _) => break,
                        (b']', Some(_)) | (b'}', None) => open.pop(),
                        _ => return None,
                    };
                }
            }
            let (parent, elements) = open.last_mut()?;
            let step = if let Some(elements) = elements {
                *elements += 1;
                *elements
            } else {
                let (b'"', start) = self.token(at) else { return None };
                let (key, end) = self.string_hash(start)?;
                let (b':', colon) = self.token(end) else { return None };
                at = colon + 1;
                key
            };
            path = mix(*parent, step);
        }
    }

    #[inline(always)]
    fn string_hash(self, open: usize) -> Option<(u64, usize)> {
        let hash = match self.closing_quote(open)? {
            (close, false) => (xxh3_64(&self.text[open + 1..close]), close + 1),
            (close, true) => (xxh3_64(&self.unescape(open, close)?), close + 1),
        };
        Some(hash)
    }

    fn scalar_hash(self, start: usize) -> Option<(u64, usize)> {
        let end = scalar_end(self.text, start)?;
        let text = &self.text[start..end];
        // Google's logs hold all numbers as doubles.
        Some((xxh3_64_with_seed(text.strip_suffix(b".0").unwrap_or(text), 1), end))
    }
}
