//! NumPy's `.npy` files: a short header, written as a Python dictionary, and then the cells.

use std::io::{Read, Write};

use outgrow_runtime::{Error, IoContext, Job, MIB, Result};

use super::LookupTable;
use super::rows::{Cell, RowFile};
use crate::file::InputFile;
use crate::{ColumnInfo, Kind, MAX_LIST_LENGTH};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// Far more than the header of any array of floats takes.
const LONGEST_HEADER: u64 = 1 << 16;

struct Header {
    length: u64,
    cell: Cell,
    by_columns: bool,
    rows: u64,
    width: usize,
}

pub(super) fn open(key: &str, file: InputFile, job: &Job) -> Result<LookupTable> {
    let start = file.open()?.peek(LONGEST_HEADER).cannot("read", file.path())?;
    let (name, fingerprints) = (file.name.to_string(), Vec::from_iter(file.fingerprint().cloned()));
    let refuse = |problem: String| Error::input(format!("{name} {problem}"));
    let Header { length, cell, by_columns, rows, width } = Header::parse(&start).map_err(refuse)?;
    if u128::from(rows) * width as u128 * cell as u128 > u128::from(file.bytes - length) {
        return Err(refuse(format!("is cut short: it should hold {rows} x {width} values")));
    }
    let _held = job.budget().reserve(width as u64 * (256 + 2 * key.len() as u64), "a lookup")?;
    let mut rows = RowFile { file, start: length, rows, width, cell };
    if by_columns && width > 1 {
        rows = transpose(&rows, job)?;
    }
    let column =
        |at| ColumnInfo { name: format!("{key}[{at}]"), kind: Kind::Number, sparse: false };
    let (key, columns) = (key.to_owned(), (0..width).map(column).collect());
    Ok(LookupTable { key, name, columns, fingerprints, rows, index: None, names: vec![], _held })
}

impl Header {
    fn parse(start: &[u8]) -> Result<Self, String> {
        let damaged = || "is not a NumPy array, or its header is damaged".to_owned();
        let (text_start, text_length) = match *start.strip_prefix(MAGIC).ok_or_else(damaged)? {
            [1, _, a, b, ..] => (10, usize::from(u16::from_le_bytes([a, b]))),
            [2 | 3, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
            _ => return Err(damaged()),
        };
        let text = start[text_start..].get(..text_length).ok_or_else(damaged)?;
        let text = String::from_utf8_lossy(text).replace('"', "'").replace(' ', "");
        let after = |key: &str| Some(text.split_once(&format!("'{key}':"))?.1);
        let cell = match after("descr").ok_or_else(damaged)?.split(',').next().unwrap_or_default() {
            named if named.starts_with("'<f2'") => Cell::F16,
            named if named.starts_with("'<f4'") => Cell::F32,
            named if named.starts_with("'<f8'") => Cell::F64,
            other => {
                return Err(format!(
                    "has the type {other:.20}; a lookup needs little-endian float16, float32 or \
                     float64, so save it with astype(\"float32\")"
                ));
            }
        };
        let shape = after("shape").and_then(|rest| rest.strip_prefix('(')?.split_once(')'));
        let sizes = shape.ok_or_else(damaged)?.0.split_terminator(',').map(str::parse::<u64>);
        let (rows, width) = match sizes.collect::<Result<Vec<_>, _>>().map_err(|_| damaged())?[..] {
            [rows] => (rows, 1),
            [rows, width] => (rows, width),
            ref other => return Err(format!("has {} dimensions, not 1 or 2", other.len())),
        };
        if !(1..=MAX_LIST_LENGTH as u64).contains(&width) {
            return Err(format!("has {width} columns; a lookup has from 1 to {MAX_LIST_LENGTH}"));
        }
        let by_columns = after("fortran_order").ok_or_else(damaged)?.starts_with("True");
        let length = (text_start + text_length) as u64;
        Ok(Self { length, cell, by_columns, rows, width: width as usize })
    }
}

/// Copies an array that is stored column after column to scratch, row after row.
fn transpose(source: &RowFile, job: &Job) -> Result<RowFile> {
    let memory = (job.budget().available() / 4).clamp(MIB, 32 * MIB);
    let _held = job.budget().reserve(2 * memory, "copying a lookup to scratch")?;
    let (cell, row_bytes) = (source.cell as usize, source.row_bytes() as usize);
    let (cursor, mut copy) = (source.file.open()?, job.scratch_file()?);
    let step = memory as usize / row_bytes;
    for first in (0..source.rows).step_by(step) {
        job.check_cancelled()?;
        let rows = (source.rows - first).min(step as u64) as usize;
        let (mut block, mut cells) = (vec![0; rows * row_bytes], vec![0; rows * cell]);
        for column in 0..source.width {
            let start = source.start + (column as u64 * source.rows + first) * cell as u64;
            cursor.at(start).read_exact(&mut cells).cannot("read", source.file.path())?;
            for (row, value) in block.chunks_exact_mut(row_bytes).zip(cells.chunks_exact(cell)) {
                row[column * cell..][..cell].copy_from_slice(value);
            }
        }
        job.count_read(block.len() as u64);
        copy.write_all(&block).cannot("write to", job.scratch_path())?;
    }
    source.file.check_unchanged()?;
    Ok(RowFile { file: InputFile::spilled(&source.file.name, copy)?, start: 0, ..*source })
}
