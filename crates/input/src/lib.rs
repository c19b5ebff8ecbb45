//! Streaming table readers and writers.
//!
//! A [`Table`] is a list of parts, each with a reader for its format. A reader turns its part
//! into [`Batch`]es of the columns asked for, within the memory that it is given.
//!
//! # Lookups
//!
//! `--lookup KEY=TABLE` is one of [`ReadOptions::FLAGS`], and the only one that may be repeated:
//! each [`ReadOptions::set`] of it adds to [`ReadOptions::lookups`]. The table then simply has more
//! columns, `KEY[0]`, `KEY[1]` and so on from a `.npy` array, or `KEY.name` from a keyed file.
//!
//! - Ingest puts [`Table::lookups`] in the schema, from where it reaches the model.
//! - Whatever reads a table by an existing schema (prediction, evaluation, validation) first calls
//!   [`Table::require_lookups`], which names the `--lookup` that is missing or does not fit.
//! - A scan warns of unknown keys, and counts them in [`ScanSummary::unknown_keys`].
//!
//! ```no_run
//! # use outgrow_input::{ReadOptions, Source, Table};
//! # fn open(schema: &outgrow_schema::Schema, job: &outgrow_runtime::Job) -> outgrow_runtime::Result<Table> {
//! let mut options = ReadOptions::default();
//! options.set("lookup", "item_id=embeddings.npy")?;
//! let table = Table::open(vec![Source::Path("clicks.parquet".into())], &options, job)?;
//! table.require_lookups(schema)?;
//! # Ok(table)
//! # }
//! ```
//!
//! # Data in memory
//!
//! [`Source`] has a constructor for each of: an Arrow batch reader, an iterator of batches, a
//! function that replays batches, an ndarray array or view, and a [`Csr`] matrix.

mod aliases;
mod batch;
mod evidence;
mod file;
mod lookup;
mod memory;
mod options;
mod part;
mod scan;
mod section;
mod sources;
mod table;
mod text;
mod typed;
mod unify;
mod writer;

pub use batch::{Batch, TextValues, Values};
pub use file::Fingerprint;
pub use lookup::Coder;
pub use memory::{Csr, Element, MatrixColumns};
pub use options::{EmptyRows, Format, LookupFile, OnBadRow, ReadOptions};
pub use outgrow_schema::Kind;
pub use outgrow_schema::spelling::{DateOrder, DecimalMark};
pub use scan::ScanSummary;
pub use section::Section;
pub use sources::{Deferred, Source};
pub use table::{ColumnInfo, Table, Wanted};
pub use typed::is_decoding;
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
