//! Reading one Parquet row group in bounded memory, with a decoder for each column.
//!
//! A decoder holds a page and a dictionary. Where those do not fit for all columns at once, the
//! costliest columns are first decoded one by one into scratch, and read back a batch at a time.

use std::io::{BufWriter, Seek};
use std::sync::Arc;

use arrow_array::RecordBatchReader;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use outgrow_runtime::{Error, ErrorKind, IoContext, Job, KIB, MIB, Result};
use parquet::basic::Type;
use parquet::file::metadata::RowGroupMetaData;
use rayon::prelude::*;

use super::flatten::{self, Converted, Demand};
use super::pages::Cost;
use super::parquet::ParquetFile;
use super::{decode, unreadable};
use crate::file::Cursor;
use crate::part::Request;
use crate::{Kind, MAX_BATCH_ROWS, Wanted};

type Decoder = Box<dyn RecordBatchReader + Send>;

/// Smaller batches cost more in set-up than they save.
const FEWEST_ROWS: u64 = 64;
/// A batch that is larger than this only falls out of the cache.
const USEFUL_BATCH_MEMORY: u64 = 64 * MIB;
/// The reader of a column in scratch.
const SCRATCH_READER: u64 = 2 * KIB;

pub(super) fn smallest_batch_memory(wanted: &[Wanted], list_values: u64) -> u64 {
    let row = wanted.iter().map(|column| if column.kind == Kind::Category { 128 } else { 24 });
    2 * MIB
        + FEWEST_ROWS * (row.sum::<u64>() + 16 * list_values)
        + SCRATCH_READER * wanted.len() as u64
}

pub(super) struct RowGroup<'a> {
    name: &'a str,
    columns: Vec<(&'a Demand<'a>, Decoder)>,
    rows_left: usize,
    batch_rows: usize,
    lanes: usize,
}

/// How a row group is read within its memory.
#[derive(Debug, PartialEq)]
struct Plan {
    batch_rows: usize,
    /// The most columns that are decoded at the same moment.
    lanes: usize,
    /// The columns that go through scratch.
    spilled: Vec<usize>,
    spill_lanes: usize,
}

impl Plan {
    fn new(costs: &[Cost], row_memory: u64, memory: u64, threads: usize) -> Self {
        let passing = costs.iter().map(|cost| cost.passing).max().unwrap_or(0).max(1);
        let mut resident: u64 = costs.iter().map(|cost| cost.resident).sum();
        let lanes = (memory / 4 / passing).clamp(1, threads as u64);
        let for_rows = (memory / 8).max(FEWEST_ROWS * row_memory);
        let mut costliest: Vec<usize> = (0..costs.len()).collect();
        costliest.sort_by_key(|column| costs[*column].resident);
        let mut spilled = Vec::new();
        if resident + lanes * passing + for_rows > memory {
            // Scratch is slow in small pieces, so once it is needed the rows get more room.
            while resident + lanes * passing + for_rows.max(memory / 3) > memory
                && let Some(column) = costliest.pop()
            {
                resident = resident - costs[column].resident + SCRATCH_READER;
                spilled.push(column);
            }
        }
        let unpacking = if costliest.is_empty() { 0 } else { lanes * passing };
        let largest = spilled.first().map_or(0, |column| costs[*column].resident) + passing;
        let room = memory.saturating_sub((resident + unpacking).max(largest));
        let batch_rows =
            (room.min(USEFUL_BATCH_MEMORY) / row_memory).clamp(1, MAX_BATCH_ROWS as u64);
        let spill_lanes = memory.saturating_sub(batch_rows * row_memory) / largest;
        Self {
            batch_rows: batch_rows as usize,
            lanes: lanes as usize,
            spilled,
            spill_lanes: spill_lanes.clamp(1, threads as u64) as usize,
        }
    }
}

/// The memory that one row takes in a batch, decoded and converted.
fn row_memory(group: &RowGroupMetaData, demand: &Demand<'_>) -> u64 {
    let (column, rows) = (group.column(demand.leaf.index), group.num_rows().max(1));
    let values = (column.num_values() / rows).clamp(1, 1 << 20) as u64;
    let decoded = match column.column_type() {
        Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY => {
            let plain = column.unencoded_byte_array_data_bytes().unwrap_or(0);
            64 + 4 * (plain.max(column.uncompressed_size()) / rows).clamp(0, 1 << 30) as u64
        }
        Type::FLOAT | Type::BOOLEAN if values == 1 => return 4 + 6 * demand.columns.len() as u64,
        _ => 16 * values,
    };
    decoded + 12 * demand.columns.len() as u64
}

impl<'a> RowGroup<'a> {
    pub fn start(
        file: &'a ParquetFile,
        group: &'a RowGroupMetaData,
        demands: &'a [Demand<'a>],
        memory: u64,
        job: &Job,
    ) -> Result<Self> {
        let costs: Vec<Cost> = demands
            .par_iter()
            .map(|demand| file.cost(group, demand.leaf))
            .collect::<Result<_>>()?;
        let row_memory = 32 + demands.iter().map(|demand| row_memory(group, demand)).sum::<u64>();
        let plan = Plan::new(&costs, row_memory, memory, job.threads());
        let rows_left = group.num_rows() as usize;
        let batch_rows = plan.batch_rows.min(rows_left);
        let decoder =
            |column: usize, coded| file.decoder(group, demands[column].leaf, batch_rows, coded);

        let mut decoders: Vec<Option<Decoder>> = demands.iter().map(|_| None).collect();
        let lanes = plan.spilled.par_chunks(plan.spilled.len().div_ceil(plan.spill_lanes).max(1));
        let spilled = lanes.map(|lane| {
            transpose(lane.iter().map(|column| decoder(*column, false)), &file.name, job)
        });
        let spilled: Vec<Vec<Decoder>> = spilled.collect::<Result<_>>()?;
        for (column, reader) in plan.spilled.iter().zip(spilled.into_iter().flatten()) {
            decoders[*column] = Some(reader);
        }
        let columns = decoders.into_iter().enumerate().map(|(column, spilled)| {
            Ok((&demands[column], spilled.map_or_else(|| decoder(column, true), Ok)?))
        });
        let columns = columns.collect::<Result<_>>()?;
        let lanes = if plan.lanes < job.threads() { plan.lanes } else { usize::MAX };
        Ok(Self { name: &file.name, columns, rows_left, batch_rows, lanes })
    }

    pub fn next_batch(&mut self, request: &Request<'_>) -> Result<Option<(usize, Vec<Converted>)>> {
        let (name, rows) = (self.name, self.batch_rows.min(self.rows_left));
        if rows == 0 {
            return Ok(None);
        }
        self.rows_left -= rows;
        let read = |(demand, decoder): &mut (&Demand<'_>, Decoder)| {
            let batch = decode(name, || decoder.next().transpose())?;
            let Some(batch) = batch.filter(|batch| batch.num_rows() == rows) else {
                let leaf = &demand.leaf.name;
                return Err(unreadable(
                    name,
                    format!("column {leaf:?} has the wrong number of rows"),
                ));
            };
            // Each struct above the leaf was decoded with that one child.
            let path = vec![0; demand.leaf.path.len()];
            decode(name, || demand.convert(&flatten::descend(&batch, &path)?, request))
        };
        let share = self.columns.len().div_ceil(self.lanes).max(1);
        let converted: Vec<_> = self
            .columns
            .par_chunks_mut(share)
            .flat_map_iter(|lane| lane.iter_mut().map(read))
            .collect();
        Ok(Some((rows, converted.into_iter().collect::<Result<_>>()?)))
    }
}

/// Runs each decoder to its end into one scratch file, and returns readers of the same batches.
fn transpose(
    decoders: impl Iterator<Item = Result<Decoder>>,
    name: &str,
    job: &Job,
) -> Result<Vec<Decoder>> {
    let failed = |cause| {
        let message = format!("cannot write to {}: {cause}", job.scratch_path().display());
        Error::new(ErrorKind::Io, message)
    };
    let scratch = Arc::new(job.scratch_file()?);
    let (mut readers, mut start) = (Vec::<Decoder>::new(), 0);
    for decoder in decoders {
        let mut decoder = decoder?;
        let buffered = BufWriter::with_capacity(64 << 10, &*scratch);
        let mut writer = StreamWriter::try_new(buffered, &decoder.schema()).map_err(failed)?;
        while let Some(batch) = decode(name, || decoder.next().transpose())? {
            job.check_cancelled()?;
            writer.write(&batch).map_err(failed)?;
        }
        writer.finish().and_then(|()| writer.flush()).map_err(failed)?;
        let end = (&*scratch).stream_position().cannot("write to", job.scratch_path())?;
        let cursor = Cursor::new(Arc::clone(&scratch), start, end);
        readers.push(Box::new(StreamReader::try_new(cursor, None).map_err(failed)?));
        job.count_read(end - start);
        start = end;
    }
    Ok(readers)
}
