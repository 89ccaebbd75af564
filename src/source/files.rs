//! Reads files, folders and standard input.

use std::{ops::ControlFlow, path::PathBuf};

use crate::decode::{Batch, Decoder};

/// Gives the batches of these paths in the files' order, until `each` breaks. Problems are printed as warnings.
pub fn stream(
    _paths: &[PathBuf],
    _decoder: &Decoder,
    _each: impl FnMut(Batch) -> ControlFlow<()>,
) -> anyhow::Result<()> {
    Ok(())
}
