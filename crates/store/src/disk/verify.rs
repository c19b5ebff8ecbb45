//! Reads a store's cells to check their checksums and ranges.

use std::ops::Range;

use bytemuck::{Pod, cast_slice};
use crc32fast::Hasher;
use outgrow_runtime::{Error, Job, Phase, Result};
use rayon::prelude::*;

use crate::columns::{CHUNK_ROWS, ColumnFile, ColumnId, Encoding};
use crate::{FIRST_CATEGORY_BIN, Labels, Store};

/// One column to check.
struct Check<'a> {
    column: ColumnId,
    name: &'a str,
    encoding: Encoding,
    /// The values its cells may have.
    allowed: (f64, f64),
}

impl Store {
    /// Checks the cells of `features` and of the label, weight, offset and group against their
    /// checksums, and that each is in range. With `None`, it checks every byte.
    ///
    /// [`open`](Self::open) reads no cells, and the trainer trusts them. So whoever opens a saved
    /// store to train or score on it calls this first, once for the whole job; `outgrow verify`
    /// calls it too. It costs one read of those columns. A store that [`ingest`](Self::ingest)
    /// or [`ingest_like`](Self::ingest_like) has just returned needs no check.
    pub fn verify(&self, features: Option<&[usize]>, job: &Job) -> Result<()> {
        let checks = self.checks(features);
        let per_thread = 8 * CHUNK_ROWS + checks.len() * size_of::<Hasher>();
        let bytes = job.threads() * per_thread + checks.len() * size_of::<Check>();
        let _memory = job.budget().reserve(bytes as u64, "checking the store")?;
        let phase = job.phase("verify", self.columns.rows());
        for (segment, record) in self.segments.iter().zip(&self.manifest.segments) {
            let chunks = record.chunk_rows.len();
            let share = chunks.div_ceil(job.threads());
            let parts: Vec<Vec<Hasher>> = job.install(|| {
                let parts = (0..chunks).into_par_iter().step_by(share);
                let parts = parts.map(|first| first..chunks.min(first + share));
                parts.map(|part| read(segment, part, &checks, &phase, job)).collect::<Result<_>>()
            })?;
            for (index, check) in checks.iter().enumerate() {
                let mut checksum = Hasher::new();
                parts.iter().for_each(|part| checksum.combine(&part[index]));
                if checksum.finalize() != record.checksums[check.column] {
                    let problem = format!("the checksum of column {:?} is wrong", check.name);
                    return Err(Error::corrupt(segment.path(), problem));
                }
            }
        }
        Ok(())
    }

    fn checks(&self, features: Option<&[usize]>) -> Vec<Check<'_>> {
        let (schema, mut wanted) = (&self.schema, Vec::new());
        let below = |limit: usize| (0.0, limit as f64 - 1.0);
        let finite = (f64::MIN, f64::MAX);
        for index in features.map_or_else(|| (0..self.features.len()).collect(), <[_]>::to_vec) {
            let (feature, column) = (&self.features[index], &schema.columns[index]);
            let codes = below(column.categories.len() + usize::from(FIRST_CATEGORY_BIN));
            wanted.push((feature.bins, &column.name, below(feature.binning.bins())));
            wanted.extend(feature.codes.map(|id| (id, &column.name, codes)));
        }
        wanted.push(match &self.labels {
            Labels::Coded { names, .. } => (self.label, &schema.label.name, below(names.len())),
            Labels::Numeric => (self.label, &schema.label.name, finite),
        });
        let group = self.group.as_ref().map(|group| group.column);
        for (id, name, allowed) in [
            (self.weight, &schema.weight, (0.0, f64::MAX)),
            (self.offset, &schema.offset, finite),
            (group, &schema.group, finite),
        ] {
            wanted.extend(id.zip(name.as_ref()).map(|(id, name)| (id, name, allowed)));
        }
        wanted.sort_by_key(|(column, ..)| *column);
        let check = |(column, name, allowed)| {
            let (name, encoding) = (String::as_str(name), self.manifest.encodings[column]);
            Check { column, name, encoding, allowed }
        };
        wanted.into_iter().map(check).collect()
    }
}

/// Checks the ranges and padding in `chunks`, and returns each column's checksum over them.
fn read(
    segment: &ColumnFile,
    chunks: Range<usize>,
    checks: &[Check],
    phase: &Phase,
    job: &Job,
) -> Result<Vec<Hasher>> {
    let mut checksums = vec![Hasher::new(); checks.len()];
    let mut words = vec![0u64; CHUNK_ROWS];
    for chunk in chunks {
        job.check_cancelled()?;
        for (check, checksum) in checks.iter().zip(&mut checksums) {
            let buffer = bytemuck::cast_slice_mut(&mut words);
            let (cells, padding) = segment.read_padded(chunk, check.column, buffer)?;
            job.count_read(cells.len() as u64);
            checksum.update(cells);
            if !is_in_range(cells, check) || padding.iter().any(|byte| *byte != 0) {
                let problem = format!("column {:?} has a cell that is out of range", check.name);
                return Err(Error::corrupt(segment.path(), problem));
            }
        }
        phase.advance(segment.chunk_rows()[chunk].into());
    }
    Ok(checksums)
}

fn is_in_range(cells: &[u8], check: &Check) -> bool {
    fn largest<T: Pod + Ord + Into<f64>>(cells: &[u8]) -> f64 {
        cast_slice(cells).iter().copied().fold(T::zeroed(), T::max).into()
    }
    let allowed = |value: f64| check.allowed.0 <= value && value <= check.allowed.1;
    match check.encoding {
        Encoding::U8 => allowed(largest::<u8>(cells)),
        Encoding::U16 => allowed(largest::<u16>(cells)),
        Encoding::U32 => allowed(largest::<u32>(cells)),
        Encoding::U64 => true,
        Encoding::F32 => cast_slice::<_, f32>(cells).iter().all(|cell| allowed((*cell).into())),
        Encoding::F64 => cast_slice::<_, f64>(cells).iter().all(|cell| allowed(*cell)),
    }
}
