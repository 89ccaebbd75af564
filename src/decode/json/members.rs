//! An object's members, found once for all the readers that try whether it is their envelope.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{Json, document::Next};

/// No known envelope has more.
const MOST_KEPT: usize = 32;

pub struct Members<'a> {
    /// The whole object, with its true end.
    pub json: Json<'a>,
    kept: SmallVec<[(&'a [u8], Json<'a>); 16]>,
    /// The `bit` of each kept key. Most keys that are asked for are not there, and this shows it at once.
    bits: u64,
    /// If not, the object is read again for each question. A broken one must be, so that each reader meets the damage.
    is_all_kept: bool,
}

#[inline(always)]
fn bit(key: &[u8]) -> u64 {
    1 << ((key.len() * 11 + usize::from(key.first().copied().unwrap_or(0))) % 64)
}

impl<'a> Members<'a> {
    /// `object` must be one.
    #[inline]
    pub fn new(object: Json<'a>) -> Self {
        let document = object.document;
        let mut members = Self { json: object, kept: SmallVec::new(), bits: 0, is_all_kept: true };
        let (mut at, mut separator) = (object.start(), b'{');
        loop {
            let compact = document.scan.compact_member(at, separator);
            let next = compact.map(|(key, start, end)| Next::Member(key.into(), start, end));
            match next.unwrap_or_else(|| document.any_member(at, separator)) {
                Next::Member(Cow::Borrowed(key), start, end) if members.kept.len() < MOST_KEPT => {
                    members.kept.push((key, document.span(start, end)));
                    members.bits |= bit(key);
                    at = end;
                }
                Next::Member(_, _, end) => (members.is_all_kept, at) = (false, end),
                Next::End(end) => {
                    members.json = object.ending_at(end);
                    members.is_all_kept &= !document.broken.get();
                    return members;
                }
            }
            separator = b',';
        }
    }

    /// Gives what `Json::get` does.
    #[inline(always)]
    pub fn get(&self, key: &str) -> Json<'a> {
        if self.is_all_kept && self.bits & bit(key.as_bytes()) == 0 { self.json.absent() } else { self.search(key) }
    }

    /// Gives what `Json::pick` does.
    #[inline(always)]
    pub fn pick<const N: usize>(&self, keys: [&str; N]) -> [Json<'a>; N] {
        if !self.is_all_kept {
            return self.json.pick_in_any_order(&keys);
        }
        let mut values = [self.json.absent(); N];
        for (value, key) in values.iter_mut().zip(keys) {
            *value = self.get(key);
        }
        values
    }

    fn search(&self, key: &str) -> Json<'a> {
        if !self.is_all_kept {
            return self.json.get(key);
        }
        let found = self.kept.iter().rfind(|(kept, _)| *kept == key.as_bytes());
        found.map_or(self.json.absent(), |(_, value)| *value)
    }
}
