//! Metrics on scored rows.

use std::ops::Range;

use outgrow_metrics::{MetricValue, Scored, Tally};
use outgrow_runtime::{Job, Result};

use crate::dataset::Targets;
use crate::lanes::spread_new;
use crate::rows::ScoredRows;
use crate::{Objective, Task};

/// Rows are measured in pieces of about this many scores.
const PIECE_SCORES: usize = 8192;
/// An estimate looks at about this many scores, from at most this many chunks.
const ESTIMATE_SCORES: usize = 8192;
const ESTIMATE_CHUNKS: usize = 16;

pub(super) struct Measure<'a> {
    pub task: &'a Task,
    pub base: &'a [f64],
    pub job: &'a Job,
}

struct Lane {
    tally: Tally,
    labels: Vec<f64>,
    weights: Vec<f32>,
    scores: Vec<f64>,
    predictions: Vec<f64>,
}

impl Measure<'_> {
    /// The metrics on every row.
    pub fn all(&self, rows: &ScoredRows) -> Result<Vec<MetricValue>> {
        self.some(rows, 1, 1)
    }

    /// The metrics on a fixed, evenly spread part of the rows, at a cost that does not grow.
    pub fn estimate(&self, rows: &ScoredRows) -> Result<Vec<MetricValue>> {
        let chunk_stride = rows.data.layout.columns.whole().chunks.div_ceil(ESTIMATE_CHUNKS);
        let wanted = (ESTIMATE_SCORES / rows.outputs.max(2)).max(512);
        self.some(
            rows,
            chunk_stride,
            (rows.data.layout.rows as usize / chunk_stride / wanted).max(1),
        )
    }

    /// Measures every `stride`th row, or group if they are ranked, of every `chunk_stride`th chunk.
    fn some(
        &self,
        rows: &ScoredRows,
        chunk_stride: usize,
        stride: usize,
    ) -> Result<Vec<MetricValue>> {
        let lane = || Lane {
            tally: self.task.metrics().tally(),
            labels: vec![],
            weights: vec![],
            scores: vec![],
            predictions: vec![],
        };
        let chunks = rows.data.layout.columns.every(chunk_stride);
        let mut lanes = spread_new(lane, 0..chunks.len(), self.job, |lane, index| {
            let chunk = chunks[index];
            let targets = rows.data.targets(chunk)?;
            targets.labels(&mut lane.labels, |label| label);
            targets.weights(&mut lane.weights);
            if targets.groups().is_some() && self.task.objective() == Objective::Rank {
                let mut groups = targets.group_ranges().step_by(stride);
                return groups
                    .try_for_each(|group| self.add(rows, chunk, &targets, group, 1, lane));
            }
            let (count, length) = (lane.labels.len(), (PIECE_SCORES / rows.outputs).max(1));
            let length =
                if targets.groups().is_some() && rows.outputs == 1 { count } else { length };
            let pieces = (0..count)
                .step_by(length)
                .map(|start| start.next_multiple_of(stride)..count.min(start + length));
            pieces
                .filter(|piece| !piece.is_empty())
                .try_for_each(|piece| self.add(rows, chunk, &targets, piece, stride, lane))
        })?;
        let mut tally = lanes.pop().expect("there is always a lane").tally;
        lanes.into_iter().for_each(|lane| tally.merge(&lane.tally));
        Ok(tally.over(self.job.ranks())?.values())
    }

    fn add(
        &self,
        rows: &ScoredRows,
        chunk: usize,
        targets: &Targets<'_>,
        piece: Range<usize>,
        stride: usize,
        lane: &mut Lane,
    ) -> Result<()> {
        let taken: Vec<usize> =
            piece.clone().step_by(stride).filter(|row| lane.weights[*row] > 0.0).collect();
        if taken.is_empty() {
            return Ok(());
        }
        rows.read(chunk, piece.clone(), self.base, targets.offsets(), &mut lane.scores)?;
        let width = self.task.classes().len().max(1);
        lane.predictions.resize(taken.len() * width, 0.0);
        for (row, predictions) in taken.iter().zip(lane.predictions.chunks_exact_mut(width)) {
            self.task.link().apply(
                &lane.scores[(row - piece.start) * rows.outputs..][..rows.outputs],
                predictions,
            );
        }
        let groups = targets.groups().map(|groups| pick(groups, &taken));
        lane.tally.add(&Scored {
            labels: &pick(&lane.labels, &taken),
            predictions: &lane.predictions,
            weights: &pick(&lane.weights, &taken),
            groups: groups.as_deref(),
        });
        Ok(())
    }
}

fn pick<T: Copy>(values: &[T], rows: &[usize]) -> Vec<T> {
    rows.iter().map(|row| values[*row]).collect()
}
