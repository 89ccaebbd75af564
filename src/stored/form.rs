//! How a value of the program becomes a value of the stored format, and back.
//!
//! No type of the program is serialized as it is. Each has a *form*, a type of its own that [`record!`] or [`choice!`]
//! declares with fixed stored names in a fixed order. Renaming a field of the program therefore changes nothing on disk, and adding one
//! does not compile until its form says what becomes of it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};
use smallvec::SmallVec;
use thin_vec::ThinVec;

/// The definitions of the forms that were described so far, by name.
#[cfg(test)]
pub type Schema = BTreeMap<&'static str, String>;

pub trait Stored: Sized {
    type Form: Clone + Send + Serialize + DeserializeOwned + 'static;

    fn store(&self) -> Self::Form;

    fn load(form: Self::Form) -> Self;

    /// Gives the form's name, and adds its definition and those of its parts to `schema`.
    #[cfg(test)]
    fn describe(schema: &mut Schema) -> String;
}

/// Declares types that are their own form, because their encoding is fixed.
macro_rules! plain {
    ($($type:ty => $name:literal),+ $(,)?) => {$(
        impl $crate::stored::Stored for $type {
            type Form = Self;

            fn store(&self) -> Self {
                Clone::clone(self)
            }

            fn load(form: Self) -> Self {
                form
            }

            #[cfg(test)]
            fn describe(_: &mut $crate::stored::Schema) -> String {
                $name.into()
            }
        }
    )+};
}
pub(crate) use plain;

plain!(() => "nothing", bool => "bool", u8 => "u8", u16 => "u16", u32 => "u32", u64 => "u64", i32 => "i32", i64 => "i64");
plain!(usize => "u64", f64 => "f64", String => "text", Duration => "duration");

/// Declares the form of a struct: `"stored name" field: Type` for each field. A stored record that lacks one of them,
/// or has another, is an error. The fields after `unstored` start at their defaults, and are rebuilt after loading.
macro_rules! record {
    ($type:ident as $form:ident { $($name:literal $field:ident: $field_type:ty),* $(,)? } $(unstored { $($unstored:ident),+ })?) => {
        #[derive(Clone, serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $form {
            $(
                // Without `deserialize_with`, serde would take a missing `Option` for `None`.
                #[serde(rename = $name, deserialize_with = "serde::Deserialize::deserialize")]
                $field: <$field_type as $crate::stored::Stored>::Form,
            )*
        }

        impl $crate::stored::Stored for $type {
            type Form = $form;

            fn store(&self) -> $form {
                $form { $($field: $crate::stored::Stored::store(&self.$field),)* }
            }

            fn load(form: $form) -> Self {
                Self { $($field: $crate::stored::Stored::load(form.$field),)* $($($unstored: Default::default(),)+)? }
            }

            #[cfg(test)]
            fn describe(schema: &mut $crate::stored::Schema) -> String {
                let fields = [$(format!("{}: {}", $name, <$field_type as $crate::stored::Stored>::describe(schema)),)*];
                $crate::stored::define(schema, stringify!($form), format!("{{ {} }}", fields.join(", ")))
            }
        }
    };
}
pub(crate) use record;

/// Declares the form of an enum: `"stored name" Variant`, `"stored name" Variant(binding: Type)` or
/// `"stored name" Variant { "stored name" field: Type }` for each variant.
macro_rules! choice {
    ($type:ident as $form:ident {
        $(
            $name:literal $variant:ident
            $(($($binding:ident: $bound_type:ty),+))?
            $({ $($field_name:literal $field:ident: $field_type:ty),+ $(,)? })?
        ),+ $(,)?
    }) => {
        #[derive(Clone, serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        pub enum $form {
            $(
                #[serde(rename = $name)]
                $variant
                $(($(<$bound_type as $crate::stored::Stored>::Form),+))?
                $({$(
                    #[serde(rename = $field_name, deserialize_with = "serde::Deserialize::deserialize")]
                    $field: <$field_type as $crate::stored::Stored>::Form
                ),+})?,
            )+
        }

        impl $crate::stored::Stored for $type {
            type Form = $form;

            fn store(&self) -> $form {
                match self {
                    $(Self::$variant $(($($binding),+))? $({ $($field),+ })? => $form::$variant
                        $(($($crate::stored::Stored::store($binding)),+))?
                        $({ $($field: $crate::stored::Stored::store($field)),+ })?,)+
                }
            }

            fn load(form: $form) -> Self {
                match form {
                    $($form::$variant $(($($binding),+))? $({ $($field),+ })? => Self::$variant
                        $(($($crate::stored::Stored::load($binding)),+))?
                        $({ $($field: $crate::stored::Stored::load($field)),+ })?,)+
                }
            }

            #[cfg(test)]
            fn describe(schema: &mut $crate::stored::Schema) -> String {
                let variants = [$({
                    let parts: Vec<String> = vec![
                        $($(<$bound_type as $crate::stored::Stored>::describe(schema),)+)?
                        $($(format!("{}: {}", $field_name, <$field_type as $crate::stored::Stored>::describe(schema)),)+)?
                    ];
                    if parts.is_empty() { $name.to_owned() } else { format!("{}({})", $name, parts.join(", ")) }
                },)+];
                $crate::stored::define(schema, stringify!($form), variants.join(" | "))
            }
        }
    };
}
pub(crate) use choice;

#[cfg(test)]
pub fn define(schema: &mut Schema, name: &'static str, definition: String) -> String {
    let other = schema.insert(name, definition.clone());
    assert!(other.is_none_or(|other| other == definition), "two forms are named {name}");
    name.into()
}

impl<T: Stored> Stored for Option<T> {
    type Form = Option<T::Form>;

    fn store(&self) -> Self::Form {
        self.as_ref().map(T::store)
    }

    fn load(form: Self::Form) -> Self {
        form.map(T::load)
    }

    #[cfg(test)]
    fn describe(schema: &mut Schema) -> String {
        format!("{}?", T::describe(schema))
    }
}

/// A pointer is stored as what it points to.
macro_rules! pointers {
    ($($pointer:ident),+) => {$(
        impl<T: Stored> Stored for $pointer<T> {
            type Form = Box<T::Form>;

            fn store(&self) -> Self::Form {
                Box::new(T::store(self))
            }

            fn load(form: Self::Form) -> Self {
                Self::new(T::load(*form))
            }

            #[cfg(test)]
            fn describe(schema: &mut Schema) -> String {
                T::describe(schema)
            }
        }
    )+};
}

pointers!(Box, Arc);

/// Every collection is stored as a list.
macro_rules! lists {
    ($([$($generics:tt)+] $list:ty),+ $(,)?) => {$(
        impl<$($generics)+> Stored for $list {
            type Form = Vec<T::Form>;

            fn store(&self) -> Self::Form {
                self.iter().map(T::store).collect()
            }

            fn load(form: Self::Form) -> Self {
                form.into_iter().map(T::load).collect()
            }

            #[cfg(test)]
            fn describe(schema: &mut Schema) -> String {
                format!("[{}]", T::describe(schema))
            }
        }
    )+};
}

lists! {
    [T: Stored] Vec<T>,
    [T: Stored] ThinVec<T>,
    [T: Stored] VecDeque<T>,
    [T: Stored] Box<[T]>,
    [T: Stored] Arc<[T]>,
    [T: Stored + Ord] BTreeSet<T>,
    [T: Stored, const N: usize] SmallVec<[T; N]>,
}

impl<K: Stored + Ord, V: Stored> Stored for BTreeMap<K, V> {
    type Form = Vec<(K::Form, V::Form)>;

    fn store(&self) -> Self::Form {
        self.iter().map(|(key, value)| (key.store(), value.store())).collect()
    }

    fn load(form: Self::Form) -> Self {
        form.into_iter().map(<(K, V)>::load).collect()
    }

    #[cfg(test)]
    fn describe(schema: &mut Schema) -> String {
        <Vec<(K, V)>>::describe(schema)
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),+)),+) => {$(
        impl<$($part: Stored),+> Stored for ($($part,)+) {
            type Form = ($($part::Form,)+);

            fn store(&self) -> Self::Form {
                ($(self.$index.store(),)+)
            }

            fn load(form: Self::Form) -> Self {
                ($($part::load(form.$index),)+)
            }

            #[cfg(test)]
            fn describe(schema: &mut Schema) -> String {
                format!("({})", [$($part::describe(schema)),+].join(", "))
            }
        }
    )+};
}

tuples!((A 0, B 1), (A 0, B 1, C 2));
