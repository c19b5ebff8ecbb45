//! Adds up the metrics of a table's rows as they stream past.

use foldhash::HashSet;
use outgrow_input::{MAX_BATCH_ROWS, Table};
use outgrow_metrics::{Confusion, Metrics, Scored, Tally};
use outgrow_runtime::{MIB, Reservation};

use super::blocks::{Blocks, Coded, PerThread, whole_blocks};
use super::truth::{Truth, Truths};
use crate::{Error, Evaluation, Job, MetricValue, Result};

/// The memory for the rows that are scored together.
const PIECE_BYTES: u64 = 2 * MIB;
/// A larger confusion matrix is more than anyone reads.
const MOST_CONFUSED_CLASSES: usize = 256;

pub(super) fn tally_table(
    table: &Table,
    blocks: &Blocks<'_>,
    truths: &mut Truths<'_>,
    metrics: &Metrics,
    job: &Job,
) -> Result<Evaluation> {
    let (model, predictor) = (blocks.model, blocks.predictor);
    let (width, classes) = (model.inner.prediction_count(), model.classes().len());
    let confused = if classes <= MOST_CONFUSED_CLASSES { classes } else { 0 };
    let working = |threads: usize| {
        let totals = metrics.tally_bytes() + 2 * Confusion::bytes(confused);
        PIECE_BYTES + totals + threads as u64 * blocks.thread_bytes()
    };
    let reading = table.smallest_scan_memory(&blocks.wanted);
    job.require("evaluation", |threads| working(threads) + reading + PIECE_BYTES)?;
    let budget = job.inner.budget();
    let _memory = budget.reserve(working(job.inner.threads()), "evaluation")?;
    let piece_rows = whole_blocks(PIECE_BYTES as usize / (2 * row_bytes(width)), MAX_BATCH_ROWS);
    let mut totals = Totals {
        tally: metrics.tally(),
        confusion: Confusion::new(confused),
        rows: 0,
        pending: Rows::default(),
        predictions: Vec::new(),
        groups: metrics.needs_groups().then(|| Groups::new(job)).transpose()?,
        memory: budget.reserve(0, GROUP)?,
    };
    let (workspaces, mut predictions) = (PerThread::new(job), Vec::new());
    let take = |coded: &Coded<'_>| {
        for start in (0..coded.batch.rows).step_by(piece_rows) {
            let rows = start..coded.batch.rows.min(start + piece_rows);
            predictions.resize(rows.len() * width, 0.0);
            blocks.fill(coded, rows.clone(), &mut predictions, |block, out| {
                workspaces.with(
                    || predictor.workspace(),
                    |space| predictor.predict(block.columns, block.offsets, block.rows, space, out),
                );
            })?;
            for (row, prediction) in rows.zip(predictions.chunks(width)) {
                let Some(truth) = truths.of(coded.batch, row)? else { continue };
                totals.add(truth, prediction).map_err(|error| error.at(coded.batch.locate(row)))?;
            }
        }
        Ok(())
    };
    blocks.scan(table, take, "evaluate")?;
    totals.flush();
    let confusion = (confused > 0).then(|| totals.confusion.counts().to_vec());
    let metrics = MetricValue::all_of(&totals.tally.values());
    Ok(Evaluation { rows: totals.rows, metrics, confusion })
}

const GROUP: &str = "the rows of one group";

/// The memory of a row in [`Rows`], and of the work of ranking it.
pub(super) fn row_bytes(width: usize) -> usize {
    8 * width + 64
}

/// Scored rows, by column.
#[derive(Default)]
pub(super) struct Rows {
    pub labels: Vec<f64>,
    pub weights: Vec<f32>,
    pub groups: Vec<u64>,
}

impl Rows {
    pub fn push(&mut self, truth: Truth) {
        self.labels.push(truth.label);
        self.weights.push(truth.weight);
        self.groups.push(truth.group);
    }

    pub fn scored<'a>(&'a self, predictions: &'a [f64], grouped: bool) -> Scored<'a> {
        let groups = grouped.then_some(&self.groups[..]);
        Scored { labels: &self.labels, predictions, weights: &self.weights, groups }
    }
}

/// The running state. Rows wait until their group is whole, wherever a batch or a file ends.
struct Totals {
    tally: Tally,
    confusion: Confusion,
    rows: u64,
    pending: Rows,
    predictions: Vec<f64>,
    groups: Option<Groups>,
    memory: Reservation,
}

impl Totals {
    const FLUSH_BYTES: usize = 256 << 10;

    #[inline]
    fn add(&mut self, truth: Truth, prediction: &[f64]) -> Result<()> {
        let mut may_cut = true;
        if let Some(groups) = &mut self.groups {
            may_cut = self.pending.groups.last() != Some(&truth.group);
            if may_cut {
                groups.begin(truth.group)?;
            }
        }
        let bytes = self.pending.labels.len() * row_bytes(prediction.len());
        if may_cut && bytes >= Self::FLUSH_BYTES {
            self.flush();
        } else if 2 * bytes as u64 > self.memory.bytes() {
            self.memory.resize(3 * bytes as u64, GROUP)?;
        }
        self.pending.push(truth);
        self.predictions.extend_from_slice(prediction);
        Ok(())
    }

    fn flush(&mut self) {
        let rows = std::mem::take(&mut self.pending);
        let scored = rows.scored(&self.predictions, self.groups.is_some());
        self.tally.add(&scored);
        self.confusion.add(&scored);
        self.rows += rows.labels.len() as u64;
        self.predictions.clear();
    }
}

/// The groups that have been seen, as many as fit, to find one whose rows are apart.
pub(super) struct Groups {
    seen: HashSet<u64>,
    most: usize,
    _memory: Reservation,
}

impl Groups {
    pub fn new(job: &Job) -> Result<Self> {
        let bytes = (job.inner.budget().available() / 16).min(64 * MIB);
        let _memory = job.inner.budget().reserve(bytes, "the list of groups")?;
        Ok(Self { seen: HashSet::default(), most: bytes as usize / 32, _memory })
    }

    pub fn begin(&mut self, group: u64) -> Result<()> {
        if self.seen.contains(&group) {
            return Err(Error::input("the rows of this group are apart; sort the rows by group"));
        }
        if self.seen.len() < self.most {
            self.seen.insert(group);
        }
        Ok(())
    }
}
