//! Columns in row chunks: their files, their writers and mapped windows onto them.

mod fetcher;
mod file;
mod mapping;
mod page_cache;
mod reader;
mod sparse;
mod sparse_writer;
mod stretches;
mod writer;

use std::sync::Arc;

use bytemuck::Pod;
use outgrow_runtime::{Ranks, Result};

pub(crate) use file::ROW_ALIGNMENT;
pub use file::{ColumnFile, Encoding};
pub use page_cache::read_ahead;
pub use reader::{Reader, Selection, Window};
pub use sparse::{Entry, SparseBuffer, SparseCells};
pub use sparse_writer::SparseWriter;
pub use writer::ColumnWriter;

/// The most rows in a chunk. A row's place in its chunk fits 15 bits, and being 64 short of a
/// power of two keeps neighbouring columns out of each other's cache sets.
pub const CHUNK_ROWS: usize = 32_704;

/// The index of a stored column.
pub type ColumnId = usize;

/// A run of rows whose columns lie together on disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Chunk {
    /// The number of rows before it, those of earlier ranks included.
    pub first_row: u64,
    /// The number of rows in it, from 1 to [`CHUNK_ROWS`].
    pub rows: usize,
}

/// The sizes of the chunks that hold `rows` rows.
pub fn even_chunks(rows: u64) -> Vec<u32> {
    (0..rows)
        .step_by(CHUNK_ROWS)
        .map(|first| (rows - first).min(CHUNK_ROWS as u64) as u32)
        .collect()
}

/// The table that the ranks hold together, each a run of its chunks. It has exactly the chunks
/// that one process would have, so whatever depends on the number of a row or a chunk is the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Whole {
    /// The number of rows on all ranks.
    pub rows: u64,
    /// The number of chunks on all ranks.
    pub chunks: usize,
    /// The number of chunks on earlier ranks.
    pub chunks_before: usize,
}

/// A table of stored columns, over one or more files. Clones share the files.
#[derive(Debug, Clone)]
pub struct Columns {
    chunks: Arc<[Chunk]>,
    bands: Vec<Band>,
    whole: Whole,
}

/// Some of the columns for all of the rows: files with equal encodings, one after another.
#[derive(Debug, Clone)]
struct Band {
    first_column: ColumnId,
    files: Vec<Arc<ColumnFile>>,
    /// The index of each file's first chunk.
    first_chunks: Vec<usize>,
}

impl Band {
    /// The index of the file that has `chunk`, and the chunk's index in that file.
    fn locate(&self, chunk: usize) -> (usize, usize) {
        let file = self.first_chunks.partition_point(|first| *first <= chunk) - 1;
        (file, chunk - self.first_chunks[file])
    }

    fn encodings(&self) -> &[Encoding] {
        self.files[0].encodings()
    }
}

impl Columns {
    /// The rows of `files`, in order. There is at least one, and all have the same encodings.
    pub fn new(files: Vec<Arc<ColumnFile>>) -> Self {
        assert!(files.iter().all(|file| file.encodings() == files[0].encodings()));
        let (mut chunks, mut first_chunks, mut first_row) = (Vec::new(), Vec::new(), 0);
        for file in &files {
            first_chunks.push(chunks.len());
            for &rows in file.chunk_rows() {
                chunks.push(Chunk { first_row, rows: rows as usize });
                first_row += u64::from(rows);
            }
        }
        let whole = Whole { rows: first_row, chunks: chunks.len(), chunks_before: 0 };
        let bands = vec![Band { first_column: 0, files, first_chunks }];
        Self { chunks: chunks.into(), bands, whole }
    }

    /// These new columns as one rank's run of the chunks, which may be empty.
    pub fn among(mut self, ranks: &Ranks) -> Result<Self> {
        if ranks.are_many() {
            let sizes = ranks.each([self.rows(), self.chunks.len() as u64])?;
            let sum = |ranks: usize, at: usize| sizes[..ranks].iter().map(|size| size[at]).sum();
            let [rows_before, chunks_before]: [u64; 2] = [0, 1].map(|at| sum(ranks.own(), at));
            let [rows, chunks] = [0, 1].map(|at| sum(ranks.count(), at));
            let moved =
                |chunk: &Chunk| Chunk { first_row: rows_before + chunk.first_row, ..*chunk };
            self.chunks = self.chunks.iter().map(moved).collect();
            self.whole =
                Whole { rows, chunks: chunks as usize, chunks_before: chunks_before as usize };
        }
        Ok(self)
    }

    /// The table that these chunks are a run of.
    pub fn whole(&self) -> Whole {
        self.whole
    }

    /// Those of every `stride`th chunk of the whole table that are here.
    pub fn every(&self, stride: usize) -> Vec<usize> {
        let before = self.whole.chunks_before;
        (before.next_multiple_of(stride) - before..self.chunks.len()).step_by(stride).collect()
    }

    /// Adds the columns of `other`, which has the same chunks and no sparse column. Returns the id
    /// of the first.
    pub fn extend(&mut self, other: &Self) -> ColumnId {
        assert!(self.chunks == other.chunks);
        assert!(other.bands.iter().all(|band| !band.encodings().contains(&Encoding::Sparse)));
        let first = self.width();
        let moved = |band: &Band| Band { first_column: band.first_column + first, ..band.clone() };
        self.bands.extend(other.bands.iter().map(moved));
        first
    }

    /// The number of rows on this rank.
    pub fn rows(&self) -> u64 {
        let ends = self.chunks.first().zip(self.chunks.last());
        ends.map_or(0, |(first, last)| last.first_row + last.rows as u64 - first.first_row)
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.bands.last().map_or(0, |band| band.first_column + band.encodings().len())
    }

    /// The bytes on disk.
    pub fn bytes(&self) -> u64 {
        self.bands.iter().flat_map(|band| &band.files).map(|file| file.bytes()).sum()
    }

    /// The number of entries in the sparse columns.
    pub fn entries(&self) -> u64 {
        let of_file = |file: &Arc<ColumnFile>| -> u64 {
            (0..file.sparse_starts.len() - 1).map(|chunk| file.entries_in(chunk)).sum()
        };
        self.bands[0].files.iter().map(of_file).sum()
    }

    /// The chunks, in row order.
    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    /// The number of rows in each chunk.
    pub fn chunk_rows(&self) -> Vec<u32> {
        self.chunks.iter().map(|chunk| chunk.rows as u32).collect()
    }

    /// The number of rows in the largest chunk.
    pub fn largest_chunk(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.rows).max().unwrap_or(0)
    }

    /// How the cells of `column` are stored.
    pub fn encoding(&self, column: ColumnId) -> Encoding {
        let band = &self.bands[self.band_of(column)];
        band.encodings()[column - band.first_column]
    }

    /// A copy of one column of one chunk, as cells of its own type or as bytes.
    pub fn read<T: Pod>(&self, chunk: usize, column: ColumnId) -> Result<Vec<T>> {
        let band = &self.bands[self.band_of(column)];
        let (file, chunk) = band.locate(chunk);
        band.files[file].read(chunk, column - band.first_column)
    }

    /// Whether `column` is stored as entries. A window cannot show such a column.
    pub fn is_sparse(&self, column: ColumnId) -> bool {
        self.encoding(column) == Encoding::Sparse
    }

    /// Shows `visit` each of the rising sparse `columns` of `chunk`, with its position among them.
    pub fn scan_sparse(
        &self,
        chunk: usize,
        columns: &[ColumnId],
        buffer: &mut SparseBuffer,
        visit: impl FnMut(usize, SparseCells<'_>) -> Result<()>,
    ) -> Result<()> {
        let (file, chunk) = self.bands[0].locate(chunk);
        self.bands[0].files[file].scan_sparse(chunk, columns, buffer, visit)
    }

    fn band_of(&self, column: ColumnId) -> usize {
        self.bands.partition_point(|band| band.first_column <= column) - 1
    }
}

#[cfg(test)]
mod tests {
    use outgrow_runtime::{Job, MIB};

    use super::*;

    fn cell(column: usize, row: u64) -> u8 {
        (row * 7 + column as u64 * 31) as u8
    }

    fn byte_columns(first: usize, width: usize, chunk_rows: &[u32], job: &Job) -> Columns {
        let encodings = vec![Encoding::U8; width];
        let writer = ColumnWriter::scratch(chunk_rows.to_vec(), encodings, job).unwrap();
        let rows: u32 = chunk_rows.iter().sum();
        for column in 0..width {
            let cells: Vec<u8> =
                (0..u64::from(rows)).map(|row| cell(first + column, row)).collect();
            for (index, piece) in cells.chunks(777).enumerate() {
                writer.write(column, index as u64 * 777, piece).unwrap();
            }
        }
        writer.into_columns()
    }

    #[test]
    fn windows_show_what_was_written_whether_kept_or_not() {
        let job = Job::sized(64 * MIB, 1).unwrap();
        let chunk_rows = [5000, 1, 4099];
        let mut columns = byte_columns(0, 12, &chunk_rows, &job);
        assert_eq!(columns.extend(&byte_columns(12, 2, &chunk_rows, &job)), 12);
        for kept in [0, 90_000, MIB] {
            let mut reader = Reader::new(columns.clone(), &job);
            reader.keep(kept).unwrap();
            let wanted = [13, 0, 2, 11];
            let selection = reader.select(wanted);
            for (index, chunk) in columns.chunks().iter().enumerate() {
                let window = reader.window(index, &selection).unwrap();
                for column in wanted {
                    let rows = chunk.first_row..chunk.first_row + chunk.rows as u64;
                    let expected: Vec<u8> = rows.map(|row| cell(column, row)).collect();
                    assert_eq!(window.cells::<u8>(column), expected);
                    assert_eq!(columns.read::<u8>(index, column).unwrap(), expected);
                }
            }
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_file_cut_short_after_it_was_opened_gives_an_error() {
        let job = Job::sized(64 * MIB, 1).unwrap();
        for kept in [0, MIB] {
            let columns = byte_columns(0, 2, &[20_000], &job);
            let mut reader = Reader::new(columns.clone(), &job);
            reader.keep(kept).unwrap();
            columns.bands[0].files[0].file.set_len(100).unwrap();
            let refusal = reader.window(0, &reader.select([1])).err().unwrap();
            assert!(refusal.to_string().contains("cut short"), "{refusal}");
        }
    }

    #[test]
    fn windows_in_stretches_show_what_was_written_however_many_are_open() {
        let job = Job::sized(128 * MIB, 1).unwrap();
        let chunk_rows = [CHUNK_ROWS as u32; 13];
        let mut columns = byte_columns(0, 62, &chunk_rows, &job);
        columns.extend(&byte_columns(62, 2, &chunk_rows, &job));
        let mut reader = Reader::new(columns.clone(), &job);
        reader.keep(23 * MIB).unwrap();
        let selection = reader.select([1, 40, 63]);
        let windows: Vec<_> =
            (0..13).map(|chunk| reader.window(chunk, &selection).unwrap()).collect();
        let again = (0..13).rev().map(|chunk| (chunk, reader.window(chunk, &selection).unwrap()));
        for (chunk, window) in windows.into_iter().enumerate().chain(again) {
            for column in [1, 40, 63] {
                assert_eq!(window.cells::<u8>(column), columns.read::<u8>(chunk, column).unwrap());
            }
        }
    }

    #[test]
    fn chunks_count_past_32_bits() {
        let rows = (1 << 32) + 5;
        assert_eq!(even_chunks(rows).iter().map(|rows| u64::from(*rows)).sum::<u64>(), rows);
    }
}
