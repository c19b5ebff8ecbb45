//! Where rows come from.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use arrow_array::{RecordBatch, RecordBatchReader};
use outgrow_input::{EmptyRows, LookupFile, ReadOptions, Source, Table};
use outgrow_store::Store;

use crate::{Error, Job, Result};

/// A table to read: files, a store, or batches from the caller. Nothing is read until it is used.
///
/// ```
/// let data = outgrow::Data::paths(["2023.csv.gz", "2024/"]).option("delimiter", ";")?;
/// # Ok::<(), outgrow::Error>(())
/// ```
#[must_use]
pub struct Data {
    sources: Vec<Source>,
    options: ReadOptions,
    /// The options as they were given.
    pub(crate) given: BTreeMap<String, String>,
}

impl Data {
    /// A file, a folder, a glob, a store, or `-` for standard input.
    pub fn path(path: impl Into<PathBuf>) -> Self {
        Self::paths([path])
    }

    /// The rows of several files, folders or globs, one after the other.
    pub fn paths<P: Into<PathBuf>>(paths: impl IntoIterator<Item = P>) -> Self {
        Self::from_sources(paths.into_iter().map(|path| Source::Path(path.into())).collect())
    }

    /// Arrow batches that can be read once. They are copied to the scratch folder.
    pub fn batches(batches: impl RecordBatchReader + Send + 'static) -> Self {
        Self::from_sources(vec![Source::Batches(Box::new(batches))])
    }

    /// As [`batches`](Self::batches), from any iterator. All have the columns of the first.
    pub fn iterator<I, E>(batches: I) -> Self
    where
        I: IntoIterator<Item = Result<RecordBatch, E>, IntoIter: Send + 'static>,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        Self::from_sources(vec![Source::from_batches(batches)])
    }

    /// Arrow batches that `open` gives from their start for each pass, so nothing is copied.
    /// It must give the same rows every time.
    pub fn replay<R>(open: impl Fn() -> Result<R> + Send + Sync + 'static) -> Self
    where
        R: RecordBatchReader + Send + 'static,
    {
        Self::from_sources(vec![Source::Replay(Box::new(move || Ok(Box::new(open()?))))])
    }

    pub(crate) fn from_sources(sources: Vec<Source>) -> Self {
        Self { sources, options: ReadOptions::default(), given: BTreeMap::new() }
    }

    /// Sets a reading option by the name of its flag, such as `delimiter` or `on-bad-row`.
    pub fn option(mut self, name: &str, value: impl fmt::Display) -> Result<Self> {
        let value = value.to_string();
        self.options.set(name, &value)?;
        match value.split_once('=').filter(|_| name == "lookup") {
            Some((key, _)) => self.given.insert(format!("lookup {key}"), value),
            None => self.given.insert(name.replace('_', "-"), value),
        };
        Ok(self)
    }

    /// Joins to each row the row of `table` that its column `key` names. `table` is a `.npy`
    /// array whose row numbers are the keys, or a Parquet file that also has the column `key`.
    pub fn lookup(mut self, key: impl Into<String>, table: impl Into<PathBuf>) -> Self {
        let (key, path) = (key.into(), table.into());
        self.given.insert(format!("lookup {key}"), format!("{key}={}", path.display()));
        self.options.lookups.push(LookupFile { key, path });
        self
    }

    pub(crate) fn skips_bad_rows(&self) -> bool {
        self.options.skips_bad_rows()
    }

    /// Where a label is needed, a line of empty cells, units or totals cannot be an example.
    pub(crate) fn labelled(mut self) -> Self {
        self.options.empty_rows.get_or_insert(EmptyRows::Skip);
        self
    }

    fn stores(&self) -> impl Iterator<Item = &Path> {
        self.sources.iter().filter_map(|source| match source {
            Source::Path(path) if Store::is_store(path) => Some(path.as_path()),
            _ => None,
        })
    }

    /// The folder of the store, if the data is one.
    pub(crate) fn store(&self) -> Result<Option<&Path>> {
        match self.stores().next() {
            Some(store) if self.sources.len() > 1 => Err(Error::usage(format!(
                "{} is a store, which must be the only input; add rows to it with ingest --append",
                store.display()
            ))),
            store => Ok(store),
        }
    }

    pub(crate) fn open(self, job: &Job) -> Result<Table> {
        self.open_like([], job)
    }

    /// Opens a table that should have the columns `known`, in whatever letter case.
    pub(crate) fn open_like<'a>(
        self,
        known: impl IntoIterator<Item = &'a str>,
        job: &Job,
    ) -> Result<Table> {
        if let Some(store) = self.stores().next() {
            return Err(Error::usage(format!(
                "{} is a store, which holds only bins; this needs the files themselves",
                store.display()
            )));
        }
        Table::open_like(self.sources, &Vec::from_iter(known), &self.options, &job.inner)
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut data = formatter.debug_struct("Data");
        data.field("sources", &self.sources.len()).field("options", &self.given).finish()
    }
}
