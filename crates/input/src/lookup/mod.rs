//! Lookups: tables whose rows are joined to the examples by a key column.
//!
//! Every lookup table becomes a file of fixed-width rows, from which a scan gathers the rows of
//! each batch.

mod coded;
mod join;
mod keyed;
mod npy;
mod rows;

use outgrow_runtime::{Error, IoContext, Job, Reservation, Result};
use outgrow_schema::{Dictionary, Lookup};

pub use self::coded::Coder;
pub(crate) use self::join::Joins;
use self::keyed::KeyIndex;
use self::rows::RowFile;
use crate::file::InputFile;
use crate::{ColumnInfo, Fingerprint, Kind, LookupFile};

/// An open lookup table.
pub(crate) struct LookupTable {
    pub key: String,
    /// The name in messages.
    pub name: String,
    pub columns: Vec<ColumnInfo>,
    pub fingerprints: Vec<Fingerprint>,
    rows: RowFile,
    /// `None` if a key is a row number.
    index: Option<KeyIndex>,
    /// The names that the cells of each text column are codes of. Empty for an array.
    names: Vec<Dictionary>,
    _held: Reservation,
}

impl LookupTable {
    pub fn open(LookupFile { key, path }: &LookupFile, job: &Job) -> Result<Self> {
        if path.is_file() {
            let file = InputFile::on_disk(path)?;
            let start = file.open()?.peek(6).cannot("read", path)?;
            if start == npy::MAGIC || path.extension().is_some_and(|end| end == "npy") {
                return npy::open(key, file, job);
            }
            if path.extension().is_some_and(|end| end == "npz") {
                let name = &file.name;
                return Err(Error::input(format!("{name} is an archive; save one array as .npy")));
            }
        }
        keyed::open(key, path, job)
    }

    /// How the key column is read.
    pub fn key_kind(&self) -> Kind {
        if self.index.is_some() { Kind::Category } else { Kind::Number }
    }

    /// What a schema records of this lookup.
    pub fn record(&self) -> Lookup {
        Lookup { key: self.key.clone(), width: self.index.is_none().then_some(self.columns.len()) }
    }

    /// Refuses a table that cannot be joined to examples with these `columns`.
    pub fn check_against(&self, columns: &[ColumnInfo]) -> Result<()> {
        let (key, name) = (&self.key, &self.name);
        let names = || columns.iter().map(|column| column.name.as_str());
        let Some(found) = columns.iter().find(|column| column.name == *key) else {
            let hint = outgrow_runtime::did_you_mean(key, names());
            let message = format!("the input has no column {key:?} for --lookup{hint}");
            return Err(Error::input(message));
        };
        if self.index.is_none() && found.kind != Kind::Number {
            return Err(Error::input(format!(
                "the keys of {name} are row numbers, but column {key:?} holds {}; \
                 use a Parquet file with a column {key:?} instead",
                crate::unify::plural(found.kind)
            )));
        }
        let own: foldhash::HashSet<&str> = self.columns.iter().map(|one| &*one.name).collect();
        match names().find(|column| own.contains(column)) {
            Some(twin) => Err(Error::input(format!(
                "the input has a column {twin:?} already, so --lookup cannot add it from {name}"
            ))),
            None => Ok(()),
        }
    }
}

/// Refuses unless `given` has the lookup that is `needed`.
pub(crate) fn require(needed: &Lookup, given: &[LookupTable]) -> Result<()> {
    let key = &needed.key;
    let describe = |width: Option<usize>| match width {
        Some(width) => format!("an array of {width} column(s)"),
        None => "a keyed table".to_owned(),
    };
    let trained =
        format!("the model was trained with {} joined by {key:?}", describe(needed.width));
    let Some(table) = given.iter().find(|table| table.key == *key) else {
        let extension = if needed.width.is_some() { "npy" } else { "parquet" };
        return Err(Error::usage(format!("{trained}; give --lookup {key}=TABLE.{extension}")));
    };
    match table.record().width {
        width if width == needed.width => Ok(()),
        width => Err(Error::input(format!("{trained}, but {} is {}", table.name, describe(width)))),
    }
}
