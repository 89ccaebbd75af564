//! Shared immutable strings.

use std::{
    borrow::Borrow,
    cell::RefCell,
    cmp::Ordering,
    collections::BTreeSet,
    fmt,
    ops::Deref,
    sync::{Mutex, PoisonError},
};

use arcstr::ArcStr;
use serde::{Deserialize, Deserializer, Serialize, de};
use xxhash_rust::xxh3::xxh3_64;

const RECENT_SLOTS: usize = 4096;

/// A text that one thread has met this often is kept for good, while fewer than `MOST_PERMANENT` are.
const COMMON: u32 = 128;
const MOST_PERMANENT: usize = 4096;

thread_local! {
    /// Each text with how often it was met again.
    static RECENT: RefCell<Vec<(ArcStr, u32)>> = RefCell::new(vec![(ArcStr::new(), 0); RECENT_SLOTS]);
}

/// The one copy that all threads share. Its clones need no count of references, which the cores would fight over.
#[cold]
fn permanent(text: &ArcStr) -> ArcStr {
    static PERMANENT: Mutex<BTreeSet<ArcStr>> = Mutex::new(BTreeSet::new());
    let mut all = PERMANENT.lock().unwrap_or_else(PoisonError::into_inner);
    if all.len() < MOST_PERMANENT && all.insert(text.clone()) {
        text.leak();
    }
    all.get(text).unwrap_or(text).clone()
}

/// A one-word string that is cheap to clone.
///
/// Equal texts usually share one allocation, through a small per-thread cache. Unlike a global interner's, its
/// memory stays bounded however many names a cluster goes through.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub struct Sym(ArcStr);

impl Sym {
    pub fn new(text: &str) -> Self {
        if text.is_empty() {
            return Self::default();
        }
        RECENT.with_borrow_mut(|recent| {
            let (kept, met) = &mut recent[xxh3_64(text.as_bytes()) as usize % RECENT_SLOTS];
            if kept.as_str() != text {
                (*kept, *met) = (ArcStr::from(text), 0);
            } else if *met < COMMON {
                *met += 1;
                if *met == COMMON {
                    *kept = permanent(kept);
                }
            }
            Self(kept.clone())
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `None` for the empty string, which stands for "absent" in compact structures.
    pub fn non_empty(&self) -> Option<Self> {
        (!self.is_empty()).then(|| self.clone())
    }
}

impl Ord for Sym {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if ArcStr::ptr_eq(&self.0, &other.0) { Ordering::Equal } else { self.as_str().cmp(other.as_str()) }
    }
}

impl PartialOrd for Sym {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Deref for Sym {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Sym {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Sym {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Sym {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl std::str::FromStr for Sym {
    type Err = std::convert::Infallible;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self::new(text))
    }
}

impl PartialEq<str> for Sym {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl PartialEq<&str> for Sym {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Display for Sym {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Debug for Sym {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl<'de> Deserialize<'de> for Sym {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(FromText(Self::new))
    }
}

/// Deserializes a value from a string without copying the string first.
pub(super) struct FromText<T>(pub fn(&str) -> T);

impl<T> de::Visitor<'_> for FromText<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        Ok(self.0(text))
    }
}
