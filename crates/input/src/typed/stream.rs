//! Any source of Arrow record batches that can be opened again.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use outgrow_runtime::{Error, Job, MIB, Result};
use rayon::prelude::*;

use super::flatten::{self, Leaf, Lists, Shape};
use super::{decode, unreadable};
use crate::batch::Places;
use crate::part::{Emit, Opened, Reader, Request};
use crate::sources::Replay;
use crate::{Batch, Kind, MAX_BATCH_ROWS, Wanted};

/// What messages call batches that come from the calling program.
pub(crate) const NAME: &str = "the input batches";

/// Each batch with its share of the file, if there is one.
pub(super) type Batches = Box<dyn Iterator<Item = Result<(RecordBatch, u64)>> + Send>;

pub(super) struct Stream {
    pub name: Arc<str>,
    pub schema: SchemaRef,
    pub rows: Option<u64>,
    /// The memory that the source needs to produce its largest batch.
    pub batch_memory: u64,
    pub start: Box<dyn Fn() -> Result<Batches> + Send + Sync>,
}

struct StreamReader {
    stream: Stream,
    leaves: Vec<Leaf>,
}

pub(crate) fn open_replay(replay: Replay, job: &Job) -> Result<Opened> {
    let schema = replay()?.schema();
    let start = Box::new(move || -> Result<Batches> {
        Ok(Box::new(replay()?.map(|batch| Ok((batch.map_err(|e| unreadable(NAME, e))?, 0)))))
    });
    Stream { name: NAME.into(), schema, rows: None, batch_memory: 0, start }.open(job)
}

impl Stream {
    pub fn open(self, job: &Job) -> Result<Opened> {
        let mut leaves = flatten::usable_leaves(self.schema.fields(), job);
        if leaves.iter().any(|leaf| matches!(leaf.shape, Shape::Ragged(_))) {
            let _held = job.budget().reserve(self.batch_memory, "a batch of the input")?;
            for batch in (self.start)()? {
                job.check_cancelled()?;
                let (batch, bytes) = batch?;
                job.count_read(bytes);
                self.check_schema(&batch)?;
                for leaf in &mut leaves {
                    if let Shape::Ragged(longest) = &mut leaf.shape {
                        let lists = || Lists::of(&flatten::descend(&batch, &leaf.path)?);
                        *longest = decode(&self.name, lists)?.longest().max(*longest);
                    }
                }
            }
        }
        let columns = flatten::columns(&leaves, &self.name)?;
        Ok((Box::new(StreamReader { stream: self, leaves }), columns))
    }

    fn check_schema(&self, batch: &RecordBatch) -> Result<()> {
        check_schema(&self.schema, batch, &self.name)
    }
}

pub(super) fn check_schema(schema: &SchemaRef, batch: &RecordBatch, name: &str) -> Result<()> {
    let (expected, found) = (schema.fields(), batch.schema_ref().fields());
    let alike = expected.len() == found.len()
        && expected.iter().zip(found).all(|(expected, found)| {
            expected.name() == found.name()
                && expected.data_type().equals_datatype(found.data_type())
        });
    if alike {
        return Ok(());
    }
    Err(Error::input(format!("{name}: a batch has other columns or types than the first")))
}

/// The memory that converting one row may take.
fn row_memory(wanted: &[Wanted]) -> u64 {
    wanted.iter().map(|column| if column.kind == Kind::Category { 96 } else { 16 }).sum::<u64>()
        + 32
}

impl Reader for StreamReader {
    fn rows(&self) -> Option<u64> {
        self.stream.rows
    }

    fn smallest_memory(&self, wanted: &[Wanted]) -> u64 {
        self.stream.batch_memory + MIB + 64 * row_memory(wanted)
    }

    fn scan(&self, request: &Request<'_>, emit: &mut Emit<'_>) -> Result<()> {
        let name = &self.stream.name;
        let demands = flatten::demands(&self.leaves, request);
        let room = request.memory.saturating_sub(self.stream.batch_memory);
        let step = ((room / row_memory(request.wanted)) as usize).clamp(1, MAX_BATCH_ROWS);
        let mut first_row = 1;
        for whole in (self.stream.start)()? {
            let (whole, mut bytes) = whole?;
            self.stream.check_schema(&whole)?;
            for start in (0..whole.num_rows()).step_by(step) {
                let rows = step.min(whole.num_rows() - start);
                let slice = whole.slice(start, rows);
                let converted = demands.par_iter().map(|demand| {
                    decode(name, || {
                        demand.convert(&flatten::descend(&slice, &demand.leaf.path)?, request)
                    })
                });
                let (columns, faults) = flatten::assemble(converted.collect::<Result<_>>()?);
                let (source, places) = (Arc::clone(name), Places::RowsFrom(first_row));
                let bytes = std::mem::take(&mut bytes);
                emit(Batch { rows, columns, bytes, source, places }, faults)?;
                first_row += rows as u64;
            }
        }
        Ok(())
    }
}
