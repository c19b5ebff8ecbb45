//! Text sources: delimited text, JSON and LibSVM.
//!
//! One thread unpacks the file and cuts it into pieces of whole records, and all threads parse
//! the pieces.

mod asides;
mod cells;
mod csv;
mod dialect;
mod fields;
mod json;
mod json_keys;
mod json_syntax;
mod libsvm;
mod pieces;
mod records;
mod unpack;

use std::sync::Arc;

use outgrow_runtime::{Error, Job, MIB, Result};

use self::unpack::TextFile;
pub(crate) use self::unpack::encoding_named;
use crate::file::InputFile;
use crate::part::Opened;
use crate::{Format, ReadOptions};

/// The memory for finding the columns, where the budget has it.
const SURVEY_MEMORY: u64 = 48 * MIB;

pub(crate) fn open(
    file: &InputFile,
    format: Option<Format>,
    options: &Arc<ReadOptions>,
    job: &Job,
) -> Result<Opened> {
    let file = TextFile::new(file, options)?;
    let least = file.unpacking_memory() + 4 * MIB;
    let available = job.budget().available();
    // Half of a large budget lets very long records through; only what is needed gets touched.
    let memory = (available / 2).max(SURVEY_MEMORY.min(available / 4 * 3)).max(least);
    let _held = job.budget().reserve(memory, "reading the input")?;
    let start = file.start(memory / 8)?;
    if start.text.trim_ascii().is_empty() && start.is_whole {
        return Err(Error::input(format!("{} is empty", file.name())));
    }
    job.install(|| match format.unwrap_or_else(|| format_by_content(&start.text)) {
        Format::Json => json::open(file, &start.text, memory, job),
        Format::LibSvm => libsvm::open(file, memory, job),
        format => csv::open(file, &start, format == Format::Tsv, memory, job),
    })
}

fn format_by_content(start: &[u8]) -> Format {
    let text = start.trim_ascii_start();
    let in_array = text.strip_prefix(b"[").map(<[u8]>::trim_ascii_start);
    match in_array.unwrap_or(text) {
        [b'{', rest @ ..] if rest.trim_ascii_start().starts_with(b"\"") => Format::Json,
        _ if libsvm::looks_like(text) => Format::LibSvm,
        _ => Format::Csv,
    }
}
