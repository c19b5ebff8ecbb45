//! Trees, combined models, prediction and model files. No Arrow and no trainer.

mod model;
mod tree;

pub use model::{Combiner, Curve, Link, Member, Model, Table};
pub use tree::{Node, Rule, Split, Tree};
