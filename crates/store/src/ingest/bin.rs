//! The second pass: it turns each value into its cell and writes one segment.

use std::ops::Range;
use std::path::Path;

use bytemuck::cast_slice_mut;
use outgrow_input::Table;
use outgrow_runtime::{Error, Job, Result, release_freed_memory};
use outgrow_schema::{Dictionary, Kind};

use super::cells::write_cells;
use super::{COLUMN_WORK_BYTES, IngestOptions, Numbers, Plan, Rows, Screen};
use crate::columns::{CHUNK_ROWS, ColumnId, Encoding};
use crate::disk::{Layout, Manifest, Segment, SegmentWriter};
use crate::survey::group_hash;
use crate::{Binner, FIRST_CATEGORY_BIN, MISSING_BIN, OTHER_BIN};

const PURPOSE: &str = "binning the input";

/// One segment to write.
pub(super) struct Target<'a> {
    /// Without a path it goes to scratch.
    pub path: Option<&'a Path>,
    pub chunk_rows: Vec<u32>,
}

/// The least memory for the pass, if every feature has `cuts` cuts and no column of codes.
pub(super) fn smallest_memory(table: &Table, plan: &Plan, cuts: usize, threads: usize) -> u64 {
    let features = plan.features as u64;
    table.smallest_scan_memory(&plan.wanted)
        + features * Encoder::feature_bytes(cuts)
        + SegmentWriter::smallest_memory(features + 24)
        + threads as u64 * COLUMN_WORK_BYTES
}

pub(super) fn bin(
    table: &Table,
    plan: &Plan,
    manifest: &Manifest,
    target: Target,
    options: &IngestOptions,
    job: &Job,
) -> Result<Segment> {
    let phase = job.phase("bin", table.bytes());
    let layout = manifest.layout();
    let binners = manifest.features.iter().map(|one| Encoder::feature_bytes(one.cuts.len()));
    let working =
        binners.sum::<u64>() + manifest.heap_bytes() + job.threads() as u64 * COLUMN_WORK_BYTES;
    let least_stage = SegmentWriter::smallest_memory(layout.row_bytes());
    let least = working + least_stage + table.smallest_scan_memory(&plan.wanted);
    job.budget().require(least, PURPOSE)?;
    let spare = job.budget().available().saturating_sub(least);
    let _memory = job.budget().reserve(working, PURPOSE)?;
    let chunk_bytes = layout.row_bytes() * CHUNK_ROWS as u64;
    let stage = least_stage + if chunk_bytes <= spare / 2 { chunk_bytes } else { spare / 4 };

    let Target { path, chunk_rows } = target;
    let mut writer = SegmentWriter::create(path, chunk_rows, &layout.encodings, stage, job)?;
    let encoder = Encoder::new(plan, manifest, layout);
    let mut screen = Screen::new(plan, options);
    table.scan(&plan.wanted, job.budget().available() / 8 * 7, job, &mut |batch| {
        let (rows, mut done) = (screen.pass(batch)?, 0);
        while done < rows.len() {
            let span = done..rows.len().min(done + writer.room());
            if span.is_empty() {
                return Err(changed());
            }
            writer.fill(span.len(), |column, cells| encoder.encode(&rows, &span, column, cells))?;
            done = span.end;
        }
        phase.advance(batch.bytes);
        Ok(())
    })?;
    if writer.room() > 0 {
        return Err(changed());
    }
    let segment = writer.finish();
    drop(encoder);
    release_freed_memory();
    segment
}

fn changed() -> Error {
    Error::input("the input gave other rows when it was read a second time")
}

struct Encoder<'a> {
    plan: &'a Plan,
    manifest: &'a Manifest,
    layout: Layout,
    owners: Vec<usize>,
    binners: Vec<Binner>,
    label_codes: Dictionary,
}

impl<'a> Encoder<'a> {
    fn feature_bytes(cuts: usize) -> u64 {
        size_of::<Binner>() as u64 + 32 + Binner::heap_bytes(cuts)
    }

    fn new(plan: &'a Plan, manifest: &'a Manifest, layout: Layout) -> Self {
        let binners = manifest.features.iter().map(|feature| Binner::new(&feature.cuts)).collect();
        let label_codes = manifest.label.names.iter().collect();
        Self { plan, manifest, owners: layout.owners(), layout, binners, label_codes }
    }

    fn encode(
        &self,
        rows: &Rows,
        span: &Range<usize>,
        column: ColumnId,
        cells: &mut [u8],
    ) -> Result<()> {
        let encoding = self.layout.encodings[column];
        if let Some(&feature) = self.owners.get(column) {
            self.encode_feature(rows, span, feature, encoding, cells);
            return Ok(());
        }
        // The plan lists the roles in the order of the layout.
        let source = self.plan.features + (column - self.layout.label);
        if column == self.layout.label {
            return self.encode_label(rows, span, source, cells);
        } else if Some(column) == self.layout.group {
            let hash = |name: Option<&str>| group_hash(name.unwrap_or_default());
            rows.encode_names(source, span.start, cast_slice_mut(cells), hash);
        } else {
            write_cells(encoding, cells, rows.wide(source, span.clone()).iter().copied());
        }
        Ok(())
    }

    fn encode_feature(
        &self,
        rows: &Rows,
        span: &Range<usize>,
        feature: usize,
        encoding: Encoding,
        cells: &mut [u8],
    ) {
        let column = &self.manifest.schema.columns[feature];
        if column.kind != Kind::Category {
            return match rows.numbers(feature, span.clone()) {
                Numbers::Narrow(values) => self.binners[feature].bin_f32(values, cells),
                Numbers::Wide(values) => self.binners[feature].bin_f64(&values, cells),
            };
        }
        let cell = |name: Option<&str>| match name.map(|name| column.categories.code(name)) {
            None => u32::from(MISSING_BIN),
            Some(None) => u32::from(OTHER_BIN),
            Some(Some(code)) => u32::from(FIRST_CATEGORY_BIN) + code,
        };
        let first = span.start;
        match encoding {
            Encoding::U8 => rows.encode_names(feature, first, cells, |name| {
                u8::try_from(cell(name)).unwrap_or(OTHER_BIN)
            }),
            Encoding::U16 => {
                rows.encode_names(feature, first, cast_slice_mut(cells), |name| cell(name) as u16)
            }
            _ => rows.encode_names(feature, first, cast_slice_mut(cells), cell),
        }
    }

    fn encode_label(
        &self,
        rows: &Rows,
        span: &Range<usize>,
        source: usize,
        cells: &mut [u8],
    ) -> Result<()> {
        let label = &self.manifest.label;
        let mut all_known = true;
        let mut known = |code: Option<usize>| {
            all_known &= code.is_some();
            code.unwrap_or(0) as f64
        };
        if self.manifest.schema.label.kind == Kind::Category {
            let mut codes = vec![0.0; span.len()];
            rows.encode_names(source, span.start, &mut codes, |name| {
                known(name.and_then(|name| self.label_codes.code(name)).map(|code| code as usize))
            });
            write_cells(label.encoding, cells, codes.into_iter());
        } else {
            let values = rows.wide(source, span.clone());
            let values = values.iter().copied();
            match &label.values {
                Some(listed) => {
                    let code = |value: f64| {
                        let code = listed.partition_point(|other| *other < value);
                        known((listed.get(code) == Some(&value)).then_some(code))
                    };
                    write_cells(label.encoding, cells, values.map(code));
                }
                None => write_cells(label.encoding, cells, values),
            }
        }
        if all_known { Ok(()) } else { Err(changed()) }
    }
}
