//! Why the store cannot be read or written.

use std::{
    fmt,
    io::{
        self,
        ErrorKind::{InvalidData, UnexpectedEof},
    },
    panic::{AssertUnwindSafe, catch_unwind},
};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub enum Error {
    /// The disk, the permissions or the process is at fault. The contents may be sound, so nothing is set aside.
    Io(io::Error),
    /// The contents are not what was written.
    Damaged(String),
}

impl Error {
    pub fn damaged(why: impl fmt::Display) -> Self {
        Self::Damaged(format!("{why:#}"))
    }
}

/// Takes a panic for damage. Contents that crash the program would otherwise do so at every start.
pub fn without_crashing<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(Error::damaged("reading it crashed")))
}

/// Gives damage as a value for the caller to deal with, and leaves any other error to be passed on.
pub fn split_damage<T>(result: Result<T>) -> Result<std::result::Result<T, String>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Error::Damaged(why)) => Ok(Err(why)),
        Err(error) => Err(error),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::Damaged(why) => write!(f, "its contents are damaged ({why})"),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<redb::Error> for Error {
    fn from(error: redb::Error) -> Self {
        match error {
            // The file is shorter than its own pages say, or does not begin as a database does.
            redb::Error::Io(error) if matches!(error.kind(), UnexpectedEof | InvalidData) => Self::damaged(error),
            redb::Error::Io(error) => Self::Io(error),
            redb::Error::Corrupted(why) => Self::Damaged(why),
            redb::Error::UpgradeRequired(_)
            | redb::Error::TableDoesNotExist(_)
            | redb::Error::TableTypeMismatch(_)
            | redb::Error::TableIsMultimap(_)
            | redb::Error::TypeDefinitionChanged(_) => Self::damaged(error),
            other => Self::Io(io::Error::other(other.to_string())),
        }
    }
}

macro_rules! through_redb_error {
    ($($error:ident),+) => {$(
        impl From<redb::$error> for Error {
            fn from(error: redb::$error) -> Self {
                redb::Error::from(error).into()
            }
        }
    )+};
}

through_redb_error!(CommitError, CompactionError, DatabaseError, StorageError, TableError, TransactionError);
