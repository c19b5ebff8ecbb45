//! Text.
use crate::{Format, ReadOptions, file::InputFile, part::Opened};
use outgrow_runtime::{Error, Job, Result};
use std::sync::Arc;
pub(crate) fn encoding_named(_: &str) -> Result<()> {
    Ok(())
}
pub(crate) fn open(
    _: &InputFile,
    _: Option<Format>,
    _: &Arc<ReadOptions>,
    _: &Job,
) -> Result<Opened> {
    Err(Error::input("text cannot be read yet"))
}
