//! Any mix of sources as one table that can be scanned again and again.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use outgrow_runtime::{Error, Job, Reservation, Result, did_you_mean};
use outgrow_schema::{Lookup, Schema};

use crate::lookup::{self, Coder, Joins, LookupTable};
use crate::part::{Found, Part};
use crate::scan::{self, Scan, Sink};
use crate::unify::{Unified, plural, unify};
use crate::{
    Fingerprint, Kind, ReadOptions, ScanSummary, Section, Source, aliases, section, sources,
};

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
    /// The parts that are read, if not all.
    chosen: Option<Range<usize>>,
    lookups: Vec<LookupTable>,
    unified: Unified,
    options: Arc<ReadOptions>,
    /// Covers the lists of parts and columns.
    held: Reservation,
}

impl Table {
    /// Finds the files and their columns. Pipes and one-pass sources are copied to scratch.
    pub fn open(sources: Vec<Source>, options: &ReadOptions, job: &Job) -> Result<Self> {
        Self::open_like(sources, &[], options, job)
    }

    /// As [`open`](Self::open), for a table that should have the columns `known`. Where a file
    /// lacks one and has a single column that differs only in letter case or in spaces around it,
    /// that column takes the known name, with a warning.
    pub fn open_like(
        sources: Vec<Source>,
        known: &[&str],
        options: &ReadOptions,
        job: &Job,
    ) -> Result<Self> {
        if sources.is_empty() {
            return Err(Error::usage("no input was given"));
        }
        let mut table = Self {
            parts: Vec::new(),
            chosen: None,
            lookups: Vec::new(),
            unified: Unified::default(),
            options: Arc::new(options.clone()),
            held: job.budget().reserve(0, "the list of columns")?,
        };
        for source in sources {
            sources::open(source, &Arc::clone(&table.options), job, &mut |part| table.add(part))?;
        }
        for file in &options.lookups {
            if table.lookups.iter().any(|other| other.key == file.key) {
                return Err(Error::usage(format!("--lookup names the key {:?} twice", file.key)));
            }
            table.lookups.push(LookupTable::open(file, job)?);
        }
        if !known.is_empty() {
            table.adopt(known, job)?;
        }
        table.unified = table.unify(job)?;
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

    fn adopt(&mut self, known: &[&str], job: &Job) -> Result<()> {
        let options = Arc::clone(&self.options);
        let keys = options.lookups.iter().map(|file| &*file.key);
        let known: HashSet<&str> = known.iter().copied().chain(keys).collect();
        for at in 0..self.parts.len() {
            let (earlier, part) = (self.parts[..at].last(), &self.parts[at]);
            if let Some(alike) = earlier.filter(|other| Arc::ptr_eq(&other.columns, &part.columns))
            {
                self.parts[at].aliases = Arc::clone(&alike.aliases);
                continue;
            }
            let found = aliases::find(&part.columns, &known);
            if let Some((own, alias)) = found.iter().min() {
                let (name, count) = (&part.name, found.len());
                job.warn(&format!(
                    "{name} spells {count} column name(s) differently: {own:?} is read as {alias:?}"
                ));
            }
            self.hold(found.keys().map(|name| 160 + 2 * name.len() as u64).sum())?;
            self.parts[at].aliases = Arc::new(found);
        }
        Ok(())
    }

    /// The columns of the parts, and then those of the lookups.
    fn unify(&self, job: &Job) -> Result<Unified> {
        let mut unified = unify(&self.parts, &self.options, job)?;
        let own = unified.columns.len();
        for table in &self.lookups {
            table.check_against(&unified.columns[..own])?;
            unified.columns.extend_from_slice(&table.columns);
        }
        unified.notations.resize(unified.columns.len(), Default::default());
        Ok(unified)
    }

    fn hold(&mut self, bytes: u64) -> Result<()> {
        self.held.resize(self.held.bytes() + bytes, "the list of files and columns")
    }

    /// The columns of all the files, in the order of their first appearance, and then those of
    /// the lookups.
    pub fn columns(&self) -> &[ColumnInfo] {
        &self.unified.columns
    }

    /// Whether a scan can give the column `name`. Besides [`columns`](Self::columns), it can give
    /// any LibSVM feature, and a position past the end of every list.
    pub fn has(&self, name: &str) -> bool {
        // This is asked of each of many thousands of sparse features, and a catalog is slow to make.
        self.parts.iter().any(|part| part.reader.implies(name))
            || self.parts.iter().any(|part| scan::Catalog::new(part).supply(name).is_some())
            || self.lookups.iter().flat_map(|table| &table.columns).any(|one| one.name == name)
    }

    /// The lookups, as a schema records them.
    pub fn lookups(&self) -> Vec<Lookup> {
        self.lookups.iter().map(LookupTable::record).collect()
    }

    /// Refuses unless the table was opened with each lookup that the columns of `schema` need, or
    /// has those columns itself.
    pub fn require_lookups(&self, schema: &Schema) -> Result<()> {
        if schema.lookups.is_empty() {
            return Ok(());
        }
        let present: HashSet<&str> = self.columns().iter().map(|one| &*one.name).collect();
        for needed in &schema.lookups {
            let mut columns = schema.columns.iter().filter(|column| needed.gives(&column.name));
            let is_given = self.lookups.iter().any(|table| table.key == needed.key);
            if is_given || columns.any(|column| !present.contains(&*column.name)) {
                lookup::require(needed, &self.lookups)?;
            }
        }
        Ok(())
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

    /// The files of the lookups, as they were when the table was opened.
    pub fn lookup_fingerprints(&self) -> Vec<Fingerprint> {
        self.lookups.iter().flat_map(|table| table.fingerprints.clone()).collect()
    }

    /// What can be read apart, in row order. It refuses a source that is not a file.
    pub fn sections(&self) -> Result<Vec<Section>> {
        Ok(self.parts.iter().map(Section::all_of).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Makes scans read only these of the [`sections`](Self::sections).
    pub fn restrict(&mut self, sections: Range<usize>) {
        self.chosen = Some(section::restrict(&mut self.parts, sections));
    }

    /// The least `memory` in which [`scan`](Self::scan) works. Given less, it reserves this much.
    pub fn smallest_scan_memory(&self, wanted: &[Wanted]) -> u64 {
        let joins = Joins::new(&self.lookups, wanted);
        let readers = self.parts.iter().map(|part| part.reader.smallest_memory(&joins.inner));
        readers.max().unwrap_or(0) + scan::overhead(wanted) + joins.smallest_memory()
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
        self.scan_coded(wanted, None, memory, job, sink)
    }

    /// As [`scan`](Self::scan), but a lookup table with fewer rows than there are examples is put
    /// through `coder` once, and its columns come as [`Values::Coded`](crate::Values::Coded).
    pub fn scan_coded(
        &self,
        wanted: &[Wanted],
        coder: Option<&dyn Coder>,
        memory: u64,
        job: &Job,
        sink: &mut Sink<'_>,
    ) -> Result<ScanSummary> {
        let joins = Joins::new(&self.lookups, wanted);
        let mut scan = Scan::new(&joins.inner, &self.unified, &self.options, job);
        self.run(&mut scan, &joins, coder, memory, sink)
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
        let joins = Joins::new(&self.lookups, wanted);
        let mut scan = Scan::new(&joins.inner, &self.unified, &self.options, job);
        if self.parts.iter().any(|part| part.reader.is_guessing()) {
            scan.check_guesses();
        }
        let outcome = self.run(&mut scan, &joins, None, memory, sink);
        if !scan.met_a_wrong_guess() {
            return outcome.map(Some);
        }
        self.correct_columns(wanted, memory, job).map(|()| None)
    }

    /// Infers the columns from all the rows of every section, so that no guess is left.
    pub fn correct_columns(&mut self, wanted: &[Wanted], memory: u64, job: &Job) -> Result<()> {
        let held = self.reserve_for_scan(wanted, memory, job)?;
        for part in self.parts.iter_mut().filter(|part| part.reader.is_guessing()) {
            let columns = job.install(|| part.reader.survey(&part.columns, held.bytes(), job))?;
            if *columns != *part.columns {
                part.columns = columns.into();
            }
        }
        let corrected = self.unify(job)?;
        for (old, new) in self.columns().iter().zip(&corrected.columns) {
            if old.kind != new.kind {
                let (name, kind) = (&new.name, plural(new.kind));
                job.warn(&format!(
                    "later rows show that column {name:?} holds {kind}; reading again"
                ));
            }
        }
        self.unified = corrected;
        Ok(())
    }

    fn run(
        &self,
        scan: &mut Scan<'_>,
        joins: &Joins<'_>,
        coder: Option<&dyn Coder>,
        memory: u64,
        sink: &mut Sink<'_>,
    ) -> Result<ScanSummary> {
        let (wanted, job) = (joins.wanted, scan.job);
        self.check_present(&joins.inner)?;
        let held = self.reserve_for_scan(wanted, memory, job)?;
        let spare = held.bytes() - self.smallest_scan_memory(wanted);
        let mut joiner = joins.start(held.bytes() - scan::overhead(wanted), spare, coder, job)?;
        let memory = joiner.reading_memory;
        let sink: &mut Sink<'_> = &mut |batch| joiner.pass(batch, job, sink);
        let parts = self.chosen.clone().map_or(&self.parts[..], |chosen| &self.parts[chosen]);
        job.install(|| parts.iter().try_for_each(|part| scan.read(part, memory, sink)))?;
        Ok(ScanSummary { unknown_keys: joiner.finish(job)?, ..scan.finish() })
    }

    fn reserve_for_scan(&self, wanted: &[Wanted], memory: u64, job: &Job) -> Result<Reservation> {
        let memory = memory.min(job.budget().available()).max(self.smallest_scan_memory(wanted));
        job.budget().reserve(memory, "reading the input")
    }

    fn check_present(&self, wanted: &[Wanted]) -> Result<()> {
        let mut absent: HashMap<&str, usize> =
            wanted.iter().enumerate().map(|(index, column)| (&*column.name, index)).collect();
        for part in &self.parts {
            let catalog = scan::Catalog::new(part);
            absent.retain(|name, _| catalog.supply(name).is_none());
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
