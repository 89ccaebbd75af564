//! Identifiers. Each is a hash of names, so it is the same in every process and release.

use std::num::NonZeroU64;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::model::{Id, Kind, ObjectRef};

/// A 64-bit hash that is built up part by part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(NonZeroU64);

impl Key {
    pub fn new(value: u64) -> Self {
        Self(NonZeroU64::new(value).unwrap_or(NonZeroU64::MIN))
    }

    pub fn get(self) -> u64 {
        self.0.get()
    }

    pub fn text(self, text: &str) -> Self {
        Self::new(xxh3_64_with_seed(text.as_bytes(), self.get()))
    }

    pub fn number(self, number: u64) -> Self {
        Self::new(xxh3_64_with_seed(&number.to_le_bytes(), self.get()))
    }
}

/// The least key, as an index needs it.
impl Default for Key {
    fn default() -> Self {
        Self(NonZeroU64::MIN)
    }
}

/// Defines a kind of identifier that cannot be mixed up with another. It is stored as its number.
macro_rules! identifier {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name($crate::engine::cluster::Key);

        impl $name {
            pub fn from_number(number: u64) -> Self {
                Self($crate::engine::cluster::Key::new(number))
            }

            pub fn number(self) -> u64 {
                self.0.get()
            }
        }

        impl $crate::stored::Stored for $name {
            type Form = u64;

            fn store(&self) -> u64 {
                self.number()
            }

            fn load(number: u64) -> Self {
                Self::from_number(number)
            }

            #[cfg(test)]
            fn describe(_: &mut $crate::stored::Schema) -> String {
                "u64".into()
            }
        }
    };
}
pub(crate) use identifier;

identifier! {
    /// A kind, namespace and name, which several objects may have one after the other.
    NameId
}

identifier! {
    /// One object, for as long as it is remembered. An object that takes over its name has another ID.
    ObjectId
}

identifier! {
    /// One tracked job.
    JobId
}

impl NameId {
    pub fn new(kind: &Kind, namespace: &str, name: &str) -> Self {
        Self(Key::new(kind.key()).text(namespace).text(name))
    }

    pub fn of(object: &ObjectRef) -> Self {
        Self::new(&object.kind, &object.namespace, &object.name)
    }
}

impl ObjectId {
    /// The ID of the first object that has this name.
    pub(super) fn first(name: NameId) -> Self {
        Self(name.0)
    }

    /// The ID of a later object that has this name.
    pub(super) fn later(name: NameId, uid: &Id) -> Self {
        Self::first(name).varied(uid.digest())
    }

    pub(super) fn varied(self, by: u64) -> Self {
        Self(self.0.number(by))
    }

    /// The ID of the stand-in for a plain pod group, which has no object of its own.
    pub(super) fn of_group(group: JobId) -> Self {
        Self(group.0)
    }
}

impl JobId {
    /// The job of an object that has a Workload of its own.
    pub fn owned_by(object: ObjectId) -> Self {
        Self(object.0)
    }

    /// The object for which `owned_by` gives this ID.
    pub(super) fn owner(self) -> ObjectId {
        ObjectId(self.0)
    }

    pub(super) fn of_group(namespace: &str, group: &str) -> Self {
        Self(Key::new(2).text(namespace).text(group))
    }

    /// The job of a controller's pods while no Workload is known for them.
    pub(super) fn unattached(controller: ObjectId) -> Self {
        Self(controller.0.number(1))
    }
}
