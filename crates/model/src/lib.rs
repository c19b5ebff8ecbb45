//! Trees, combined models, prediction and model files. No Arrow and no trainer.

mod combine;
mod file;
mod link;
mod model;
mod predict;
mod tree;
mod validate;

pub use model::{Combiner, Curve, Link, Member, Model, Table};
pub use predict::{ColumnValues, Predictor, Workspace};
pub use tree::{Node, Rule, Split, Tree};
