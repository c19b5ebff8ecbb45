//! The settings that override what the readers detect.

use std::path::PathBuf;

use outgrow_runtime::{Error, Result, did_you_mean};
use outgrow_schema::spelling::{DateOrder, DecimalMark, Notation, Spelling};

/// A file format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Apache Parquet.
    Parquet,
    /// Delimited text.
    Csv,
    /// Tab-delimited text.
    Tsv,
    /// JSON Lines, or a JSON array of objects.
    Json,
    /// `label index:value ...` lines.
    LibSvm,
    /// An Arrow IPC file or stream.
    Arrow,
}

impl Format {
    /// The format that a file extension or the value of `--format` names.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "parquet" | "parq" | "pq" => Self::Parquet,
            "csv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "json" | "jsonl" | "ndjson" => Self::Json,
            "libsvm" | "svm" | "svmlight" => Self::LibSvm,
            "arrow" | "arrows" | "feather" | "ipc" => Self::Arrow,
            _ => return None,
        })
    }
}

/// What to do with a row that cannot be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnBadRow {
    /// Stop, naming the row.
    Error,
    /// Drop the row, and report how many were dropped.
    Skip,
}

/// What to do with a line of delimited text that is no example: `,,,`, units or totals.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EmptyRows {
    /// It is a row of missing values. So it is by default, with a warning, to keep predictions in line.
    Keep,
    /// It is passed over.
    Skip,
}

/// A table to join to the input.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LookupFile {
    /// The column of the input that holds each row's key.
    pub key: String,
    /// A `.npy` array whose row numbers are the keys, or a table that also has the column `key`.
    pub path: PathBuf,
}

/// How to read the input. What is unset is detected.
#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    /// The format of every file.
    pub format: Option<Format>,
    /// The byte between the fields of delimited text. A space stands for any run of blanks.
    pub delimiter: Option<u8>,
    /// Whether delimited text begins with the names of its columns.
    pub header: Option<bool>,
    /// The lines to pass over before the header.
    pub skip_rows: Option<u64>,
    /// The decimal mark of numbers in text.
    pub decimal: Option<DecimalMark>,
    /// The encoding of text, as a WHATWG label such as `shift_jis`.
    pub encoding: Option<String>,
    /// The order of day and month in dates that end with the year.
    pub date_order: Option<DateOrder>,
    /// Spellings of a missing value, besides the usual ones.
    pub missing: Option<Vec<String>>,
    /// Usual spellings of a missing value that are names in this data.
    pub not_missing: Option<Vec<String>>,
    /// Columns that hold numbers, whatever else is found in them.
    pub numeric: Option<Vec<String>>,
    /// What to do with a line of empty cells, of units or of totals.
    pub empty_rows: Option<EmptyRows>,
    /// What to do with a row that cannot be read.
    pub on_bad_row: Option<OnBadRow>,
    /// The tables to join, at most one for each key column.
    pub lookups: Vec<LookupFile>,
}

impl ReadOptions {
    /// Each flag, the name of its value, and its help.
    pub const FLAGS: &[(&str, &str, &str)] = &[
        ("format", "FORMAT", "Input format: parquet, csv, tsv, json, libsvm or arrow"),
        ("delimiter", "CHAR", "Field delimiter of text: one character, tab or space"),
        ("header", "yes|no", "Whether delimited text begins with column names"),
        ("skip-rows", "N", "Lines to pass over before the header"),
        ("decimal", "point|comma", "Decimal mark of numbers in text"),
        ("encoding", "NAME", "Encoding of text, such as utf-16le or shift_jis"),
        ("date-order", "dmy|mdy", "Order of day and month in dates such as 01/02/2024"),
        ("missing", "A,B", "More spellings of a missing value in text"),
        ("not-missing", "A,B", "Spellings such as NA that are names, not missing values"),
        ("numeric", "A,B", "Columns to read as numbers; any other value makes a bad row"),
        (
            "empty-rows",
            "keep|skip",
            "Whether a line of empty cells, units or totals counts as a row",
        ),
        ("on-bad-row", "error|skip", "Stop at a row that cannot be read, or drop and count it"),
        ("lookup", "KEY=TABLE", "Join a row of a .npy array or a keyed Parquet file by column KEY"),
    ];

    /// Sets one of [`FLAGS`](Self::FLAGS) from its text. `lookup` adds to those set before.
    pub fn set(&mut self, flag: &str, value: &str) -> Result<()> {
        let flag = flag.replace('_', "-");
        let refuse = |expected| Error::usage(format!("--{flag} takes {expected}, not {value:?}"));
        let list = || Some(value.split(',').map(|item| item.trim().to_owned()).collect());
        match (flag.as_str(), value.to_ascii_lowercase().as_str()) {
            ("format", name) => {
                let known = "parquet, csv, tsv, json, libsvm or arrow";
                self.format = Some(Format::named(name).ok_or_else(|| refuse(known))?);
            }
            ("delimiter", "tab" | "\\t") => self.delimiter = Some(b'\t'),
            ("delimiter", "space") => self.delimiter = Some(b' '),
            ("delimiter", _) => match value.as_bytes() {
                [byte] if !b"\"\r\n".contains(byte) => self.delimiter = Some(*byte),
                _ => return Err(refuse("one ASCII character, tab or space")),
            },
            ("header", "yes" | "true") => self.header = Some(true),
            ("header", "no" | "false") => self.header = Some(false),
            ("header", _) => return Err(refuse("yes or no")),
            ("skip-rows", count) => {
                self.skip_rows = Some(count.parse().map_err(|_| refuse("a number of lines"))?);
            }
            ("decimal", "point" | ".") => self.decimal = Some(DecimalMark::Point),
            ("decimal", "comma" | ",") => self.decimal = Some(DecimalMark::Comma),
            ("decimal", _) => return Err(refuse("point or comma")),
            ("encoding", label) => {
                crate::text::encoding_named(label)?;
                self.encoding = Some(label.to_owned());
            }
            ("date-order", "dmy") => self.date_order = Some(DateOrder::DayFirst),
            ("date-order", "mdy") => self.date_order = Some(DateOrder::MonthFirst),
            ("date-order", _) => return Err(refuse("dmy or mdy")),
            ("missing", _) => self.missing = list(),
            ("not-missing", _) => self.not_missing = list(),
            ("numeric", _) => self.numeric = list(),
            ("empty-rows", "keep") => self.empty_rows = Some(EmptyRows::Keep),
            ("empty-rows", "skip") => self.empty_rows = Some(EmptyRows::Skip),
            ("empty-rows", _) => return Err(refuse("keep or skip")),
            ("on-bad-row", "error") => self.on_bad_row = Some(OnBadRow::Error),
            ("on-bad-row", "skip") => self.on_bad_row = Some(OnBadRow::Skip),
            ("on-bad-row", _) => return Err(refuse("error or skip")),
            ("lookup", _) => match value.split_once('=') {
                Some((key, path)) if !key.is_empty() && !path.is_empty() => {
                    self.lookups.push(LookupFile { key: key.to_owned(), path: path.into() });
                }
                _ => return Err(refuse("a key column and a file, such as item_id=items.npy")),
            },
            _ => {
                let hint = did_you_mean(&flag, Self::FLAGS.iter().map(|known| known.0));
                return Err(Error::usage(format!("there is no reading option {flag:?}{hint}")));
            }
        }
        Ok(())
    }

    pub(crate) fn notation(&self) -> Notation {
        Notation { decimal: self.decimal, date_order: self.date_order }
    }

    pub(crate) fn text_spelling(&self) -> Spelling {
        Spelling {
            names_can_be_missing: true,
            missing: self.missing.clone().unwrap_or_default(),
            not_missing: self.not_missing.clone().unwrap_or_default(),
        }
    }

    /// JSON has `null`, so its strings are names unless the user says otherwise.
    pub(crate) fn json_spelling(&self) -> Spelling {
        Spelling { names_can_be_missing: false, ..self.text_spelling() }
    }

    /// Whether a row that cannot be read is dropped and counted.
    pub fn skips_bad_rows(&self) -> bool {
        self.on_bad_row == Some(OnBadRow::Skip)
    }
}
