//! Streaming table readers and writers.
//!
//! A [`Table`] is a list of parts, each with a reader for its format. A reader turns its part
//! into [`Batch`]es of the columns asked for, within the memory that it is given.

mod batch;
mod file;
mod options;
mod part;
mod scan;
mod sources;
mod spelling;
mod table;
mod text;
mod typed;
mod unify;
mod writer;

pub use batch::{Batch, TextValues, Values};
pub use file::Fingerprint;
pub use options::{DateOrder, DecimalMark, EmptyRows, Format, OnBadRow, ReadOptions};
pub use outgrow_schema::Kind;
pub use scan::ScanSummary;
pub use sources::Source;
pub use table::{ColumnInfo, Table, Wanted};
pub use writer::Writer;

/// The most rows in a [`Batch`].
pub const MAX_BATCH_ROWS: usize = 65_536;
/// The most columns in a table, after lists are expanded.
const MAX_COLUMNS: usize = 1 << 24;
/// The most positions that one list expands to.
const MAX_LIST_LENGTH: usize = 65_536;
/// The deepest nesting of objects, structs and lists.
const MAX_NESTING: usize = 64;

fn check_list_length(source: &str, column: &str, length: usize) -> outgrow_runtime::Result<()> {
    if length <= MAX_LIST_LENGTH {
        return Ok(());
    }
    Err(outgrow_runtime::Error::input(format!(
        "{source}: column {column:?} has a list of {length} values; the limit is {MAX_LIST_LENGTH}"
    )))
}
