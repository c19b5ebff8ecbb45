//! Prediction.

use std::sync::Arc;

use outgrow_runtime::Result;

use crate::Model;

/// The values of one column, encoded as `outgrow_schema` describes.
#[derive(Debug, Clone, Copy)]
pub enum ColumnValues<'a> {
    /// Values that single precision holds exactly.
    F32(&'a [f32]),
    /// Any values.
    F64(&'a [f64]),
}

/// A model laid out for prediction.
#[derive(Debug)]
pub struct Predictor {
    model: Arc<Model>,
    used: Vec<u32>,
    weights: Vec<f64>,
}

/// One thread's scratch memory for a [`Predictor`].
#[derive(Debug)]
pub struct Workspace {
    row: Vec<f64>,
}

impl Predictor {
    /// Validates the model and lays it out.
    pub fn new(model: Arc<Model>) -> Result<Predictor> {
        model.require_valid()?;
        let mut used = std::collections::BTreeSet::<u32>::new();
        for member in &model.members {
            for split in member.trees.iter().flat_map(|tree| tree.splits()) {
                used.extend(member.columns_of(&split.feature, model.schema.columns.len()));
            }
        }
        Ok(Self { used: used.into_iter().collect(), weights: model.shares(), model })
    }

    /// The memory taken beyond the model's own.
    pub fn heap_bytes(&self) -> u64 {
        4 * self.used.len() as u64
    }

    /// The schema columns that some tree or table reads, in rising order.
    pub fn used_columns(&self) -> &[u32] {
        &self.used
    }

    /// Scratch memory for one thread.
    pub fn workspace(&self) -> Workspace {
        Workspace { row: vec![0.0; self.model.schema.columns.len()] }
    }

    /// The memory that each [`workspace`](Self::workspace) takes.
    pub fn workspace_bytes(&self) -> u64 {
        8 * self.model.schema.columns.len() as u64
    }

    /// Predicts `rows` rows.
    pub fn predict(
        &self,
        columns: &[ColumnValues<'_>],
        offsets: Option<&[f64]>,
        rows: usize,
        workspace: &mut Workspace,
        out: &mut [f64],
    ) {
        let width = self.weights.len() * self.model.score_count();
        let mut scores = vec![0.0; rows * width];
        self.member_scores(columns, offsets, rows, workspace, &mut scores);
        for (scores, out) in scores.chunks(width).zip(out.chunks_mut(self.model.prediction_count()))
        {
            self.model.combiner.join(self.model.link, &self.weights, scores, out);
        }
    }

    /// Every member's scores, as `[row][member][score]`.
    pub fn member_scores(
        &self,
        columns: &[ColumnValues<'_>],
        offsets: Option<&[f64]>,
        rows: usize,
        workspace: &mut Workspace,
        out: &mut [f64],
    ) {
        let mut out = out.chunks_mut(self.model.score_count());
        for row in 0..rows {
            for (column, values) in self.used.iter().zip(columns) {
                workspace.row[*column as usize] = match values {
                    ColumnValues::F32(values) => values[row].into(),
                    ColumnValues::F64(values) => values[row],
                };
            }
            for (member, out) in self.model.members.iter().zip(&mut out) {
                out.copy_from_slice(
                    &member.scores(&workspace.row, offsets.map_or(0.0, |all| all[row])),
                );
            }
        }
    }

    /// Predicts one row, given one value for each schema column.
    pub fn predict_row(
        &self,
        values: &[f64],
        offset: f64,
        _workspace: &mut Workspace,
        out: &mut [f64],
    ) {
        let scores: Vec<f64> =
            self.model.members.iter().flat_map(|member| member.scores(values, offset)).collect();
        self.model.combiner.join(self.model.link, &self.weights, &scores, out);
    }
}
