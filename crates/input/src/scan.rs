//! One pass over the parts of a table: columns that a part lacks, and bad rows.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use foldhash::HashMap;
use outgrow_runtime::{Error, Job, MIB, Result};
use outgrow_schema::spelling::{Notation, Spelling};

use crate::part::{Faults, Found, Part, Request};
use crate::typed::convert::convert;
use crate::unify::Unified;
use crate::{Batch, Kind, ReadOptions, Values, Wanted};

/// Takes the batches of a scan.
pub(crate) type Sink<'a> = dyn FnMut(&Batch) -> Result<()> + Send + 'a;

/// What a scan read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ScanSummary {
    /// The rows handed to the sink.
    pub rows: u64,
    /// The bad rows that were dropped.
    pub skipped_rows: u64,
    /// The keys that were missing or not in their lookup table.
    pub unknown_keys: u64,
}

/// The memory that a scan takes besides its reader's.
pub(crate) fn overhead(wanted: &[Wanted]) -> u64 {
    MIB + wanted.iter().map(|column| 256 + column.name.len() as u64).sum::<u64>()
}

/// Where a part gets a column from.
pub(crate) enum Supply<'a> {
    Reader(Notation),
    Constant(Option<&'a str>),
}

/// Finds columns by name in one part.
pub(crate) struct Catalog<'a> {
    part: &'a Part,
    columns: HashMap<&'a str, &'a Found>,
}

impl<'a> Catalog<'a> {
    pub fn new(part: &'a Part) -> Self {
        let mut columns: HashMap<_, _> =
            part.columns.iter().map(|found| (&*found.name, found)).collect();
        for (own, alias) in part.aliases.iter() {
            columns.extend(columns.get(&**own).map(|found| (&**alias, *found)));
        }
        Self { part, columns }
    }

    /// `column` under the name that the part's reader has for it.
    fn own(&self, column: &Wanted) -> Wanted {
        let name = self.columns.get(&*column.name).map_or(&column.name, |found| &found.name);
        Wanted { name: name.clone(), kind: column.kind }
    }

    pub fn supply(&self, name: &str) -> Option<Supply<'a>> {
        if let Some(found) = self.columns.get(name) {
            return Some(Supply::Reader(found.notation));
        }
        if let Some((_, value)) = self.part.partition.iter().find(|(key, _)| key == name) {
            return Some(Supply::Constant(value.as_deref()));
        }
        if self.part.reader.implies(name) {
            return Some(Supply::Reader(Notation::default()));
        }
        // A list that is too short here, or a list or an object that is always null.
        let is_vacant = |(end, mark): (usize, &str)| {
            self.columns.get(&name[..end]).is_some_and(|found| found.kind.is_none())
                || (mark == "[" && self.columns.contains_key(&*format!("{}[0]", &name[..end])))
        };
        name.match_indices(['[', '.']).any(is_vacant).then_some(Supply::Constant(None))
    }
}

pub(crate) struct Scan<'a> {
    wanted: &'a [Wanted],
    pub job: &'a Job,
    unified: &'a Unified,
    options: &'a ReadOptions,
    positions: HashMap<&'a str, usize>,
    /// Set when inferred kinds are on trial: the columns that are read only to test theirs.
    probes: Option<Vec<Wanted>>,
    wrong_guess: bool,
    summary: ScanSummary,
    first_skipped: Option<String>,
    /// Progress that no batch has carried yet.
    bytes: u64,
}

impl<'a> Scan<'a> {
    pub fn new(
        wanted: &'a [Wanted],
        unified: &'a Unified,
        options: &'a ReadOptions,
        job: &'a Job,
    ) -> Self {
        let names = unified.columns.iter().map(|column| column.name.as_str());
        Self {
            wanted,
            job,
            unified,
            options,
            positions: names.zip(0..).collect(),
            probes: None,
            wrong_guess: false,
            summary: ScanSummary::default(),
            first_skipped: None,
            bytes: 0,
        }
    }

    /// Makes the scan stop at the first value that contradicts an inferred kind.
    pub fn check_guesses(&mut self) {
        let probe = |column: &Wanted| {
            let kind = self.unified.columns[*self.positions.get(&*column.name)?].kind;
            let forced = self.options.numeric.iter().flatten().any(|name| *name == column.name);
            (column.kind == Kind::Category && kind != Kind::Category && !forced)
                .then(|| Wanted { name: column.name.clone(), kind })
        };
        self.probes = Some(self.wanted.iter().filter_map(probe).collect());
    }

    pub fn met_a_wrong_guess(&self) -> bool {
        self.wrong_guess
    }

    pub fn read(&mut self, part: &Part, memory: u64, sink: &mut Sink<'_>) -> Result<()> {
        let job = self.job;
        let catalog = Catalog::new(part);
        let on_trial = self.probes.is_some() && part.reader.is_guessing();
        let probes = self.probes.iter().flatten().filter(|_| on_trial);
        let (mut own, mut notations, mut constants) = (Vec::new(), Vec::new(), Vec::new());
        let mut absent = Vec::new();
        for (position, column) in self.wanted.iter().chain(probes).enumerate() {
            match catalog.supply(&column.name) {
                Some(Supply::Reader(notation)) => {
                    own.push(catalog.own(column));
                    notations.push(self.settle(&column.name, notation));
                }
                _ if position >= self.wanted.len() => {}
                Some(Supply::Constant(value)) => constants.push((position, value)),
                None => {
                    absent.push(&column.name);
                    constants.push((position, None));
                }
            }
        }
        if let Some(first) = absent.first().filter(|_| part.reader.rows() != Some(0)) {
            job.warn(&format!(
                "{} lacks {} column(s) of the other files, such as {first:?}; they are read as missing",
                part.name,
                absent.len()
            ));
        }
        drop(catalog);
        let request =
            Request { wanted: &own, notations: &notations, columns: &part.columns, memory, job };
        let outcome = part.reader.scan(&request, &mut |mut batch, mut faults| {
            job.check_cancelled()?;
            job.count_read(batch.bytes);
            if on_trial && faults.misfit {
                self.wrong_guess = true;
                return Err(Error::input("the kind of a column was inferred wrongly"));
            }
            batch.columns.truncate(self.wanted.len() - constants.len());
            self.add_constants(&mut batch, &constants, &mut faults);
            self.deliver(batch, faults, sink)
        });
        // A change explains any error better than the error does.
        part.file.iter().try_for_each(|file| file.check_unchanged()).and(outcome)
    }

    /// The flags come first, then what the file shows, then what the other files show.
    fn settle(&self, name: &str, own: Notation) -> Notation {
        let shared = self.positions.get(name).map(|position| self.unified.notations[*position]);
        self.options.notation().or(own).or(shared.unwrap_or_default())
    }

    fn add_constants(
        &self,
        batch: &mut Batch,
        constants: &[(usize, Option<&str>)],
        faults: &mut Faults,
    ) {
        if constants.is_empty() {
            return;
        }
        let mut read = std::mem::take(&mut batch.columns).into_iter();
        // Absent columns can be many, so they share their buffers.
        let mut made: HashMap<(Option<&str>, u8), Values> = HashMap::default();
        for (position, value) in constants {
            batch.columns.extend(read.by_ref().take(position - batch.columns.len()));
            let column = &self.wanted[*position];
            let values = made.entry((*value, column.kind as u8)).or_insert_with(|| {
                let keys = vec![0u8; batch.rows].into();
                let entries = Arc::new(StringArray::from(vec![*value]));
                let array: ArrayRef =
                    Arc::new(arrow_array::UInt8DictionaryArray::new(keys, entries));
                convert(&array, column, &Spelling::default(), self.options.notation(), faults)
            });
            batch.columns.push(values.clone());
        }
        batch.columns.extend(read);
    }

    fn deliver(&mut self, mut batch: Batch, faults: Faults, sink: &mut Sink<'_>) -> Result<()> {
        if let Some((row, problem)) = faults.first {
            let message = format!("{}: {problem}", batch.locate(row));
            if !self.options.skips_bad_rows() {
                return Err(Error::input(format!("{message} (--on-bad-row skip drops such rows)")));
            }
            self.first_skipped.get_or_insert(message);
            let mut bad = vec![false; batch.rows];
            faults.rows.iter().for_each(|row| bad[*row as usize] = true);
            let kept: Vec<u32> = (0..batch.rows as u32).filter(|row| !bad[*row as usize]).collect();
            self.summary.skipped_rows += (batch.rows - kept.len()) as u64;
            batch.retain(&kept);
        }
        self.bytes += batch.bytes;
        if batch.rows == 0 {
            return Ok(());
        }
        batch.bytes = std::mem::take(&mut self.bytes);
        self.summary.rows += batch.rows as u64;
        sink(&batch)
    }

    pub fn finish(&self) -> ScanSummary {
        if let Some(first) = &self.first_skipped {
            let count = self.summary.skipped_rows;
            self.job.warn(&format!("skipped {count} bad row(s); the first is {first}"));
        }
        self.summary
    }
}
