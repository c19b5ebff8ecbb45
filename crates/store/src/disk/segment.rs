//! Segment files: writing one row by row, with checksums, and opening one.

use std::path::Path;
use std::sync::Arc;

use crc32fast::Hasher;
use outgrow_runtime::{Error, Job, Reservation, Result};
use rayon::prelude::*;

use super::SegmentRecord;
use crate::columns::{ColumnFile, ColumnWriter, Encoding, ROW_ALIGNMENT};

/// Fewer cells than this are not worth a task of their own.
const CELLS_PER_TASK: usize = 16_384;

/// A segment's entry in the manifest, and its open file.
pub(crate) type Segment = (SegmentRecord, Arc<ColumnFile>);

pub(crate) fn open_segment(
    folder: &Path,
    record: &SegmentRecord,
    encodings: &[Encoding],
) -> Result<Arc<ColumnFile>> {
    let path = folder.join(&record.file);
    if path.try_exists().is_ok_and(|exists| !exists) {
        return Err(Error::corrupt(&path, "it is missing"));
    }
    ColumnFile::open(&path, record.chunk_rows.clone(), encodings.to_vec()).map(Arc::new)
}

/// Gathers rows in a stage, which is a whole chunk if the budget allows, and writes them out.
pub(crate) struct SegmentWriter<'a> {
    job: &'a Job,
    writer: ColumnWriter,
    is_durable: bool,
    record: SegmentRecord,
    widths: Vec<usize>,
    checksums: Vec<Hasher>,
    /// The columns one after another, as in a chunk. Words, so that any cell is aligned.
    stage: Vec<u64>,
    most_staged: usize,
    staged: usize,
    chunk: usize,
    written_in_chunk: usize,
    written: u64,
    _memory: Reservation,
}

impl<'a> SegmentWriter<'a> {
    /// The least memory that writing rows of `row_bytes` takes.
    pub fn smallest_memory(row_bytes: u64) -> u64 {
        row_bytes * (ROW_ALIGNMENT + size_of::<Hasher>() + 32) as u64
    }

    /// Starts the file at `path`, or else in scratch, with a stage of at most `memory` bytes.
    pub fn create(
        path: Option<&Path>,
        chunk_rows: Vec<u32>,
        encodings: &[Encoding],
        memory: u64,
        job: &'a Job,
    ) -> Result<Self> {
        let widths: Vec<usize> = encodings.iter().map(|encoding| encoding.width()).collect();
        let row_bytes: usize = widths.iter().sum();
        let padded = chunk_rows.iter().map(|rows| (*rows as usize).next_multiple_of(ROW_ALIGNMENT));
        let least = Self::smallest_memory(row_bytes as u64);
        let extra_rows = memory.saturating_sub(least) / row_bytes as u64;
        let extra_rows =
            extra_rows.min((padded.max().unwrap_or(0) - ROW_ALIGNMENT) as u64) as usize;
        let most_staged = ROW_ALIGNMENT + extra_rows - extra_rows % ROW_ALIGNMENT;
        let bytes = least + ((most_staged - ROW_ALIGNMENT) * row_bytes) as u64;
        let file =
            path.and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self {
            _memory: job.budget().reserve(bytes, "writing the store")?,
            job,
            writer: match path {
                Some(path) => ColumnWriter::create(path, chunk_rows.clone(), encodings.to_vec())?,
                None => ColumnWriter::scratch(chunk_rows.clone(), encodings.to_vec(), job)?,
            },
            is_durable: path.is_some(),
            record: SegmentRecord { file, chunk_rows, checksums: Vec::new() },
            checksums: vec![Hasher::new(); widths.len()],
            widths,
            stage: vec![0; most_staged * row_bytes / 8],
            most_staged,
            staged: 0,
            chunk: 0,
            written_in_chunk: 0,
            written: 0,
        })
    }

    /// The most rows that the next [`fill`](Self::fill) takes; 0 once the segment is full.
    pub fn room(&self) -> usize {
        let chunk_rows = self.record.chunk_rows.get(self.chunk).map_or(0, |rows| *rows as usize);
        (chunk_rows - self.written_in_chunk).min(self.most_staged) - self.staged
    }

    /// Adds `rows` rows. `encode` gets each column, in parallel, with the bytes to fill.
    pub fn fill(
        &mut self,
        rows: usize,
        encode: impl Fn(usize, &mut [u8]) -> Result<()> + Sync,
    ) -> Result<()> {
        let (start, full) = (self.staged, self.staged + self.room());
        let stride = full.next_multiple_of(ROW_ALIGNMENT);
        let mut rest: &mut [u8] = bytemuck::cast_slice_mut(&mut self.stage);
        let columns: Vec<(&mut [u8], usize)> = (self.widths.iter())
            .filter_map(|width| Some((rest.split_off_mut(..stride * width)?, *width)))
            .collect();
        let is_full = start + rows == full;
        let is_chunk = full == self.record.chunk_rows[self.chunk] as usize;
        let (writer, written) = (&self.writer, self.written);
        let tasks = columns.into_par_iter().zip(&mut self.checksums).enumerate();
        self.job.install(|| {
            let tasks = tasks.with_min_len(CELLS_PER_TASK.div_ceil(rows));
            tasks.try_for_each(|(column, ((cells, width), checksum))| {
                let new = &mut cells[start * width..(start + rows) * width];
                encode(column, new)?;
                checksum.update(new);
                if is_full && !is_chunk {
                    return writer.write(column, written, &cells[..full * width]);
                } else if is_full {
                    cells[full * width..].fill(0);
                }
                Ok(())
            })
        })?;
        self.staged += rows;
        if is_full {
            if is_chunk {
                let words = stride * self.widths.iter().sum::<usize>() / 8;
                self.writer.write_chunk(self.chunk, bytemuck::cast_slice(&self.stage[..words]))?;
            }
            self.staged = 0;
            self.written += full as u64;
            self.written_in_chunk += full;
            if self.written_in_chunk == self.record.chunk_rows[self.chunk] as usize {
                (self.chunk, self.written_in_chunk) = (self.chunk + 1, 0);
            }
        }
        Ok(())
    }

    /// Ends the file, which must be full.
    pub fn finish(mut self) -> Result<Segment> {
        assert_eq!(self.room(), 0, "rows are missing from a segment");
        if self.is_durable {
            self.writer.sync()?;
        }
        self.record.checksums = self.checksums.into_iter().map(Hasher::finalize).collect();
        Ok((self.record, Arc::new(self.writer.finish())))
    }
}

#[cfg(test)]
mod tests {
    use outgrow_runtime::MIB;

    use super::*;

    #[test]
    fn the_size_of_the_stage_changes_no_byte() {
        let (job, folder) = (Job::sized(64 * MIB, 2).unwrap(), tempfile::tempdir().unwrap());
        let encodings = [Encoding::U8, Encoding::U64, Encoding::U16];
        let written = [0, 5000, MIB].map(|memory| {
            let path = folder.path().join(memory.to_string());
            let mut writer =
                SegmentWriter::create(Some(&path), vec![1000, 1, 130], &encodings, memory, &job)
                    .unwrap();
            let mut row = 0;
            while writer.room() > 0 {
                let rows = writer.room().min(77);
                let encode = |column: usize, cells: &mut [u8]| {
                    let first = row * encodings[column].width() + column;
                    cells.iter_mut().zip(first..).for_each(|(cell, at)| *cell = at as u8 | 1);
                    Ok(())
                };
                writer.fill(rows, encode).unwrap();
                row += rows;
            }
            (writer.finish().unwrap().0.checksums, std::fs::read(path).unwrap())
        });
        assert!(written[0] == written[1] && written[1] == written[2]);
    }
}
