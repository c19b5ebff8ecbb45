//! What a table asks of the reader of each format.

use std::ops::Range;
use std::sync::Arc;

use outgrow_runtime::{Job, Result};
use outgrow_schema::spelling::Notation;

use crate::aliases::Aliases;
use crate::file::InputFile;
use crate::{Batch, Kind, Wanted};

/// A column as one part has it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Found {
    pub name: String,
    /// `None` if no value was seen.
    pub kind: Option<Kind>,
    /// Whether the file states the type, as opposed to its being inferred from text.
    pub declared: bool,
    pub sparse: bool,
    /// How the values are written, as far as they show it.
    pub notation: Notation,
    /// Whether some value depends on a notation that the values do not settle.
    pub ambiguous: bool,
}

impl Found {
    /// Whether some value can be read in two ways, even with the notation that was `asked` for.
    pub fn is_unsettled(&self, asked: Notation) -> bool {
        let notation = asked.or(self.notation);
        self.ambiguous
            && match self.kind {
                Some(Kind::Time) => notation.date_order.is_none(),
                _ => notation.decimal.is_none(),
            }
    }

    pub fn declared(name: String, kind: Option<Kind>) -> Self {
        let notation = Notation::default();
        Self { name, kind, declared: true, sparse: false, notation, ambiguous: false }
    }
}

/// One file or stream of a table.
pub(crate) struct Part {
    pub name: Arc<str>,
    pub file: Option<InputFile>,
    pub reader: Box<dyn Reader>,
    /// Shared between parts that are alike, so that many files take little memory.
    pub columns: Arc<[Found]>,
    /// The `name=value` folders above the file.
    pub partition: Vec<(String, Option<String>)>,
    pub aliases: Arc<Aliases>,
}

impl Part {
    pub fn new(name: Arc<str>, reader: Box<dyn Reader>, columns: Arc<[Found]>) -> Self {
        Self { name, file: None, reader, columns, partition: Vec::new(), aliases: Arc::default() }
    }

    /// The name by which the table knows a column of this part.
    pub fn name_of<'a>(&'a self, found: &'a Found) -> &'a str {
        self.aliases.get(&found.name).unwrap_or(&found.name)
    }
}

/// A reader, and the columns that it found on opening.
pub(crate) type Opened = (Box<dyn Reader>, Vec<Found>);

/// One scan of one part.
pub(crate) struct Request<'a> {
    /// Only columns that the reader has.
    pub wanted: &'a [Wanted],
    /// The notation of each wanted column.
    pub notations: &'a [Notation],
    /// All the columns of the part.
    pub columns: &'a [Found],
    pub memory: u64,
    pub job: &'a Job,
}

/// The rows of a batch that could not be read. Their values in the batch are placeholders.
#[derive(Debug, Default)]
pub(crate) struct Faults {
    /// In any order, with repeats.
    pub rows: Vec<u32>,
    /// The earliest row, and what is wrong with it.
    pub first: Option<(usize, String)>,
    /// Whether a value did not fit its kind, which may mean that the kind was inferred wrongly.
    pub misfit: bool,
}

impl Faults {
    pub fn add(&mut self, row: usize, problem: impl FnOnce() -> String) {
        if self.rows.last() != Some(&(row as u32)) {
            self.rows.push(row as u32);
        }
        if self.first.as_ref().is_none_or(|(first, _)| row < *first) {
            self.first = Some((row, problem()));
        }
    }

    pub fn add_misfit(&mut self, row: usize, problem: impl FnOnce() -> String) {
        self.misfit = true;
        self.add(row, problem);
    }

    pub fn absorb(&mut self, other: Self) {
        if let Some((row, problem)) = other.first {
            self.add(row, || problem);
            self.rows.extend(other.rows);
            self.misfit |= other.misfit;
        }
    }
}

/// Takes a reader's batches.
pub(crate) type Emit<'a> = dyn FnMut(Batch, Faults) -> Result<()> + Send + 'a;

pub(crate) trait Reader: Send + Sync {
    fn rows(&self) -> Option<u64>;

    /// The least memory in which `scan` works.
    fn smallest_memory(&self, wanted: &[Wanted]) -> u64;

    /// Runs on the job's threads.
    fn scan(&self, request: &Request<'_>, emit: &mut Emit<'_>) -> Result<()>;

    /// The rows of each row group that has any, if they can be read apart.
    fn row_groups(&self) -> Option<&[u64]> {
        None
    }

    /// Makes `scan` read only these of the [`row_groups`](Self::row_groups).
    fn restrict(&mut self, _groups: Range<usize>) {}

    /// Whether the reader can give a column that it did not list.
    fn implies(&self, _name: &str) -> bool {
        false
    }

    /// Whether the columns were inferred from the first rows alone.
    fn is_guessing(&self) -> bool {
        false
    }

    /// The `guessed` columns as all the rows show them.
    fn survey(&mut self, guessed: &[Found], _memory: u64, _job: &Job) -> Result<Vec<Found>> {
        Ok(guessed.to_vec())
    }
}

/// Turns a reader's position in its file into each batch's share of the file.
#[derive(Default)]
pub(crate) struct Progress(u64);

impl Progress {
    pub fn advance_to(&mut self, position: u64) -> u64 {
        let step = position.saturating_sub(self.0);
        self.0 += step;
        step
    }
}
