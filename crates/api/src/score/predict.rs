//! Predictions for every row of a table, in order.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use outgrow_input::{Batch, Kind, MAX_BATCH_ROWS, Table, Writer};
use outgrow_model::{Explainer, ExplainerWorkspace, Workspace};
use outgrow_runtime::MIB;

use super::blocks::{Blocks, Coded, PerThread, whole_blocks};
use super::results::{Results, Scores};
use crate::{Data, Error, Job, Model, Result, output};

/// The least and the most memory for the results of the rows that are scored together.
const PIECE_BYTES: Range<u64> = MIB..32 * MIB;

/// Predicts tables of any size, on all of a job's threads and within its budget.
///
/// The results have one row for each input row, in order. The column `prediction` holds the
/// value or the class, and classifiers add `p_<class>` for each class.
///
/// ```
/// use outgrow::{Data, Job, Predictor};
///
/// let job = Job::builder().build()?;
/// # let data = Data::path("datasets/flights-test.csv");
/// # let model = outgrow::Trainer::new("delayed").set("trees", 5)?.train(data, &job)?.model;
/// let predictor = Predictor::new(&model).keep(["carrier"]);
/// let rows = predictor.for_each(Data::path("datasets/flights-test.csv"), &job, |batch| {
///     assert!(batch.column_by_name("p_1").is_some());
///     Ok(())
/// })?;
/// assert_eq!(rows, 2000);
/// # Ok::<(), outgrow::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Predictor {
    pub(super) model: Model,
    pub(super) keep: Vec<String>,
    pub(super) explain: bool,
    pub(super) spread: bool,
}

impl Predictor {
    /// Predicts with `model`.
    pub fn new(model: &Model) -> Self {
        Self { model: model.clone(), keep: Vec::new(), explain: false, spread: false }
    }

    /// Copies these input columns to the front of the results.
    pub fn keep<S: Into<String>>(mut self, columns: impl IntoIterator<Item = S>) -> Self {
        self.keep.extend(columns.into_iter().map(Into::into));
        self
    }

    /// Adds `shap_<feature>` and `shap_base`, which sum to the score before the link function.
    /// A multiclass model gets `shap_<class>_<feature>` and `shap_<class>_base`.
    pub fn explain(self, explain: bool) -> Self {
        Self { explain, ..self }
    }

    /// Adds the standard deviation of an ensemble's members' predictions: `spread`, or
    /// `spread_<class>` for each class of a multiclass model.
    pub fn spread(self, spread: bool) -> Self {
        Self { spread, ..self }
    }

    /// Writes the results in the format that `out` ends in, and returns the number of rows. The
    /// file appears whole or not at all. `-` is CSV on standard output.
    pub fn write(&self, data: Data, out: impl AsRef<Path>, job: &Job) -> Result<u64> {
        let (out, table) = (out.as_ref(), data.open_like(self.model.inner.schema.names(), job)?);
        output::protect(output::files_of(&table).iter().chain(&self.model.origin), out)?;
        let (columns, rows) = (Results::new(self)?.columns(), table.rows().unwrap_or(0));
        let footer = Writer::footer_bytes(out, columns, rows);
        let purpose = if footer > MIB { Writer::FOOTER } else { "prediction" };
        let run = Run::new(self, &table, (Writer::MEMORY + footer, purpose), job)?;
        let mut writer = Writer::create(Some(out), &job.inner)?;
        // Now, since the scan takes what is left.
        writer.reserve_footer(footer)?;
        let rows = run.feed(&table, &mut |batch| writer.write(&batch))?;
        writer.finish()?;
        Ok(rows)
    }

    /// Gives `sink` the results a batch at a time, and returns the number of rows. A table
    /// without rows gives one empty batch.
    pub fn for_each(
        &self,
        data: Data,
        job: &Job,
        mut sink: impl FnMut(RecordBatch) -> Result<()> + Send,
    ) -> Result<u64> {
        let table = data.open_like(self.model.inner.schema.names(), job)?;
        Run::new(self, &table, (0, "prediction"), job)?.feed(&table, &mut sink)
    }
}

type Sink<'a> = dyn FnMut(RecordBatch) -> Result<()> + Send + 'a;

/// One pass of a [`Predictor`] over a table.
struct Run<'a> {
    blocks: Blocks<'a>,
    results: Results<'a>,
    kept: Vec<usize>,
    explainer: Option<Explainer>,
    workspaces: PerThread<Workspace>,
    explaining: PerThread<ExplainerWorkspace>,
    /// What it needs besides the readers' memory and the results.
    working_bytes: u64,
    job: &'a Job,
}

impl<'a> Run<'a> {
    /// `sink_bytes` are what the results' consumer will take, and `purpose` names the whole.
    fn new(
        asked: &'a Predictor,
        table: &Table,
        (sink_bytes, purpose): (u64, &str),
        job: &'a Job,
    ) -> Result<Self> {
        let results = Results::new(asked)?;
        let mut blocks = Blocks::new(&asked.model, table, job)?;
        let kept = asked.keep.iter().map(|name| blocks.also_read(name, Kind::Category)).collect();
        let model = &asked.model.inner;
        let explainer = asked.explain.then(|| {
            job.inner.budget().require(2 * model.heap_bytes(), "explaining the model")?;
            Explainer::new(Arc::clone(model))
        });
        let explainer = explainer.transpose()?;
        let (shared, own) =
            explainer.as_ref().map_or((0, 0), |it| (it.heap_bytes(), it.workspace_bytes()));
        let working = |threads: usize| {
            shared + results.heap_bytes() + threads as u64 * (own + blocks.thread_bytes())
        };
        let reading = table.smallest_scan_memory(&blocks.wanted);
        let least_piece = PIECE_BYTES.start.max(results.row_bytes());
        job.require(purpose, |threads| working(threads) + reading + least_piece + sink_bytes)?;
        let working_bytes = working(job.inner.threads());
        let (workspaces, explaining) = (PerThread::new(job), PerThread::new(job));
        Ok(Self { blocks, results, kept, explainer, workspaces, explaining, working_bytes, job })
    }

    fn feed(&self, table: &Table, sink: &mut Sink<'_>) -> Result<u64> {
        let (budget, row_bytes) = (self.job.inner.budget(), self.results.row_bytes());
        let reading = table.smallest_scan_memory(&self.blocks.wanted);
        let spare = budget.available().saturating_sub(self.working_bytes + reading);
        let piece_bytes = (spare / 3).clamp(PIECE_BYTES.start, PIECE_BYTES.end);
        let piece_rows = whole_blocks((piece_bytes / row_bytes) as usize, MAX_BATCH_ROWS);
        let _memory =
            budget.reserve(self.working_bytes + piece_rows as u64 * row_bytes, "prediction")?;
        let (mut rows, mut pending) = (0, None);
        let take = |coded: &Coded<'_>| {
            let batch = coded.batch;
            self.require_offsets(batch)?;
            let kept: Vec<_> = self.kept.iter().map(|place| batch.original(*place)).collect();
            for start in (0..batch.rows).step_by(piece_rows) {
                let piece = start..batch.rows.min(start + piece_rows);
                let kept = kept.iter().map(|column| column.slice(start, piece.len())).collect();
                // Writing is serial, so it goes on beside the scoring of the next rows.
                let previous = pending.take();
                let (written, scored) = rayon::join(
                    || previous.map_or(Ok(()), &mut *sink),
                    || Ok::<_, Error>(self.results.batch(kept, &self.score(coded, piece)?)),
                );
                written?;
                pending = Some(scored?);
            }
            rows += batch.rows as u64;
            Ok(())
        };
        self.blocks.scan(table, take, "predict")?;
        sink(pending.unwrap_or_else(|| self.results.empty_batch()))?;
        Ok(rows)
    }

    fn require_offsets(&self, batch: &Batch) -> Result<()> {
        let Some(place) = self.blocks.offset() else { return Ok(()) };
        let offsets = &batch.columns[place];
        match (0..batch.rows).find(|row| !offsets.number(*row).is_finite()) {
            None => Ok(()),
            Some(row) => {
                let (place, name) = (batch.locate(row), &self.blocks.wanted[place].name);
                Err(Error::input(format!("{place}: the offset {name:?} is missing or not finite")))
            }
        }
    }

    fn score(&self, coded: &Coded<'_>, rows: Range<usize>) -> Result<Scores> {
        let (blocks, predictor) = (&self.blocks, self.blocks.predictor);
        let mut scores = self.results.room_for(rows.len());
        let new_workspace = || predictor.workspace();
        blocks.fill(coded, rows.clone(), &mut scores.predictions, |block, out| {
            self.workspaces.with(new_workspace, |workspace| {
                predictor.predict(block.columns, block.offsets, block.rows, workspace, out);
            });
        })?;
        if !scores.members.is_empty() {
            blocks.fill(coded, rows.clone(), &mut scores.members, |block, out| {
                self.workspaces.with(new_workspace, |workspace| {
                    let rows = block.rows;
                    predictor.member_scores(block.columns, block.offsets, rows, workspace, out);
                });
            })?;
        }
        if let Some(explainer) = &self.explainer {
            blocks.fill(coded, rows, &mut scores.shares, |block, out| {
                self.explaining.with(
                    || explainer.workspace(),
                    |space| explainer.explain(block.columns, block.offsets, block.rows, space, out),
                );
            })?;
        }
        Ok(scores)
    }
}
