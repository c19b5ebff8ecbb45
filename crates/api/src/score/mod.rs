//! Prediction and evaluation of tables of any size, within a job's budget.

mod blocks;
mod evaluate;
mod permute;
mod predict;
mod results;
mod totals;
mod truth;

pub use evaluate::{Evaluation, Evaluator, MetricValue};
pub use permute::Permuted;
pub use predict::Predictor;
