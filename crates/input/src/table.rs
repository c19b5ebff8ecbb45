//! Any mix of sources as one table that can be scanned again and again.

use std::sync::Arc;

use foldhash::HashMap;
use outgrow_runtime::{Error, Job, Reservation, Result, did_you_mean};

use crate::part::{Found, Part};
use crate::scan::{self, Scan, Sink};
use crate::unify::{Unified, plural, unify};
use crate::{Fingerprint, Kind, ReadOptions, ScanSummary, Source, sources};

/// A column of a [`Table`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ColumnInfo {
    /// Its name. A field of a struct is `outer.inner`, and a position in a list is `list[0]`.
    pub name: String,
    /// What its values are.
    pub kind: Kind,
    /// Whether it comes as [`Values::Sparse`](crate::Values::Sparse).
    pub sparse: bool,
}

/// A column to read, and how.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wanted {
    /// Its name.
    pub name: String,
    /// How to read its values. Any column can be read as a category.
    pub kind: Kind,
}

/// The rows of some sources, one after the other, under one list of columns.
pub struct Table {
    parts: Vec<Part>,
    unified: Unified,
    options: Arc<ReadOptions>,
    /// Covers the lists of parts and columns.
    held: Reservation,
}

impl Table {
    /// Finds the files and their columns. Pipes and one-pass sources are copied to scratch.
    pub fn open(sources: Vec<Source>, options: &ReadOptions, job: &Job) -> Result<Self> {
        if sources.is_empty() {
            return Err(Error::usage("no input was given"));
        }
        let mut table = Self {
            parts: Vec::new(),
            unified: Unified::default(),
            options: Arc::new(options.clone()),
            held: job.budget().reserve(0, "the list of columns")?,
        };
        for source in sources {
            sources::open(source, &Arc::clone(&table.options), job, &mut |part| table.add(part))?;
        }
        table.unified = unify(&table.parts, options, job)?;
        let names = table.columns().iter().map(|column| column.name.len() as u64 + 64);
        table.hold(names.sum())?;
        Ok(table)
    }

    fn add(&mut self, mut part: Part) -> Result<()> {
        let alike = self.parts.iter().rev().take(8).find(|other| other.columns == part.columns);
        let mut bytes = 512 + 2 * part.name.len() as u64;
        match alike {
            Some(other) => part.columns = Arc::clone(&other.columns),
            None => {
                let size = |column: &Found| (size_of::<Found>() + 24 + column.name.len()) as u64;
                bytes += part.columns.iter().map(size).sum::<u64>();
            }
        }
        self.parts.push(part);
        self.hold(bytes)
    }

    fn hold(&mut self, bytes: u64) -> Result<()> {
        self.held.resize(self.held.bytes() + bytes, "the list of files and columns")
    }

    /// The columns of all the files, in the order of their first appearance.
    pub fn columns(&self) -> &[ColumnInfo] {
        &self.unified.columns
    }

    /// Whether a scan can give the column `name`. Besides [`columns`](Self::columns), it can give
    /// any LibSVM feature, and a position past the end of every list.
    pub fn has(&self, name: &str) -> bool {
        self.parts.iter().any(|part| scan::Lookup::new(part).supply(name).is_some())
    }

    /// The number of rows, bad ones included, if it is known without reading them.
    pub fn rows(&self) -> Option<u64> {
        self.parts.iter().try_fold(0u64, |sum, part| sum.checked_add(part.reader.rows()?))
    }

    /// The size on disk, or 0 if it is not known.
    pub fn bytes(&self) -> u64 {
        let sizes = self.parts.iter().map(|part| Some(part.file.as_ref()?.bytes));
        sizes.sum::<Option<u64>>().unwrap_or(0)
    }

    /// The files that are read, as they were when the table was opened.
    pub fn fingerprints(&self) -> Vec<Fingerprint> {
        self.parts.iter().filter_map(|part| part.file.as_ref()?.fingerprint().cloned()).collect()
    }

    /// The least `memory` in which [`scan`](Self::scan) works. Given less, it reserves this much.
    pub fn smallest_scan_memory(&self, wanted: &[Wanted]) -> u64 {
        let readers = self.parts.iter().map(|part| part.reader.smallest_memory(wanted));
        readers.max().unwrap_or(0) + scan::overhead(wanted)
    }

    /// Gives `sink` the `wanted` columns in row order, a batch at a time, on the job's threads.
    /// A value that is not of the wanted kind makes a bad row.
    pub fn scan(
        &self,
        wanted: &[Wanted],
        memory: u64,
        job: &Job,
        sink: &mut Sink<'_>,
    ) -> Result<ScanSummary> {
        self.run(&mut Scan::new(wanted, &self.unified, &self.options, job), memory, sink)
    }

    /// As [`scan`](Self::scan), but if the text shows that [`columns`](Self::columns) was wrong,
    /// it corrects them and returns `None`, and the caller starts over. That happens at most once.
    pub fn discover(
        &mut self,
        wanted: &[Wanted],
        memory: u64,
        job: &Job,
        sink: &mut Sink<'_>,
    ) -> Result<Option<ScanSummary>> {
        let mut scan = Scan::new(wanted, &self.unified, &self.options, job);
        if self.parts.iter().any(|part| part.reader.is_guessing()) {
            scan.check_guesses();
        }
        let outcome = self.run(&mut scan, memory, sink);
        if !scan.met_a_wrong_guess() {
            return outcome.map(Some);
        }
        // Looking at everything now means that there is no second restart.
        let held = self.reserve_for_scan(wanted, memory, job)?;
        for part in self.parts.iter_mut().filter(|part| part.reader.is_guessing()) {
            let columns = job.install(|| part.reader.survey(&part.columns, held.bytes(), job))?;
            if *columns != *part.columns {
                part.columns = columns.into();
            }
        }
        let corrected = unify(&self.parts, &self.options, job)?;
        for (old, new) in self.columns().iter().zip(&corrected.columns) {
            if old.kind != new.kind {
                let (name, kind) = (&new.name, plural(new.kind));
                job.warn(&format!(
                    "later rows show that column {name:?} holds {kind}; reading again"
                ));
            }
        }
        self.unified = corrected;
        Ok(None)
    }

    fn run(&self, scan: &mut Scan<'_>, memory: u64, sink: &mut Sink<'_>) -> Result<ScanSummary> {
        let (wanted, job) = (scan.wanted, scan.job);
        self.check_present(wanted)?;
        let held = self.reserve_for_scan(wanted, memory, job)?;
        let memory = held.bytes() - scan::overhead(wanted);
        job.install(|| self.parts.iter().try_for_each(|part| scan.read(part, memory, sink)))?;
        Ok(scan.finish())
    }

    fn reserve_for_scan(&self, wanted: &[Wanted], memory: u64, job: &Job) -> Result<Reservation> {
        let memory = memory.min(job.budget().available()).max(self.smallest_scan_memory(wanted));
        job.budget().reserve(memory, "reading the input")
    }

    fn check_present(&self, wanted: &[Wanted]) -> Result<()> {
        let mut absent: HashMap<&str, usize> =
            wanted.iter().enumerate().map(|(index, column)| (&*column.name, index)).collect();
        for part in &self.parts {
            let lookup = scan::Lookup::new(part);
            absent.retain(|name, _| lookup.supply(name).is_none());
            if absent.is_empty() {
                break;
            }
        }
        let Some((name, _)) = absent.iter().min_by_key(|(_, index)| **index) else { return Ok(()) };
        let names = || self.columns().iter().map(|column| column.name.as_str());
        let mut hint = did_you_mean(name, names());
        if hint.is_empty() {
            let more = if self.columns().len() > 12 { ", ..." } else { "" };
            hint = format!("; it has {}{more}", names().take(12).collect::<Vec<_>>().join(", "));
        }
        let place = match &self.parts[..] {
            [part] => &part.name,
            _ => "the input",
        };
        Err(Error::input(format!("{place} has no column {name:?}{hint}")))
    }
}
