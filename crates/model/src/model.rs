//! A model: a schema, and one or more boosted members.

use std::collections::BTreeMap;
use std::sync::Arc;

use outgrow_schema::Schema;

use crate::Tree;

/// A trained model. A single booster is a model with one member.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// The columns it reads and the label it predicts.
    pub schema: Arc<Schema>,
    /// The name of the objective it was trained on, such as `binary`.
    pub objective: String,
    /// How scores become predictions.
    pub link: Link,
    /// How the members' outputs are joined.
    pub combiner: Combiner,
    /// At least one.
    pub members: Vec<Member>,
}

/// The function from scores to predictions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// The score is the prediction.
    Identity,
    /// The score is the logarithm of the prediction.
    Log,
    /// The one score is the log odds of the second class.
    Logit,
    /// There is one score for each class.
    Softmax,
}

/// How members are joined. Each way respects the members' weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Combiner {
    /// The link is applied to the mean of the scores.
    Scores,
    /// The mean of the predicted values or probabilities.
    Probabilities,
    /// The median of the predicted values, or of each probability and then scaled to sum to 1.
    Median,
    /// Each class's share of the members that choose it.
    Vote,
}

/// One boosted sequence of trees.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    /// Its share in the model, relative to the other members. Not negative.
    pub weight: f64,
    /// The scores before any tree: one for each class under [`Link::Softmax`], otherwise one.
    pub base_scores: Vec<f64>,
    /// Features computed from category columns.
    pub tables: Vec<Table>,
    /// A score is its base, plus the row's offset, plus the sum of its trees' leaves. That sum
    /// is taken in `f32`, in this order, exactly as the trainer takes it.
    pub trees: Vec<Tree>,
    /// The parameters it was trained with, by name.
    pub settings: BTreeMap<String, String>,
    /// Metrics after each round.
    pub curves: Vec<Curve>,
}

/// A numeric feature looked up by the categories of one or more columns.
#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    /// What the values are, for display, such as `label mean` or `count`.
    pub statistic: String,
    /// The category columns that make the key.
    pub columns: Vec<u32>,
    /// One code for each of `columns`, for each entry, with the entries in rising order.
    /// Tables over the same columns share their keys.
    pub keys: Arc<[u32]>,
    /// One value for each entry.
    pub values: Vec<f32>,
    /// The value for a key that is not listed or that has an unseen category.
    pub default: f32,
}

impl Table {
    /// The code of a missing value in [`keys`](Self::keys).
    pub const MISSING: u32 = u32::MAX;
}

/// One metric on one set of rows, round by round.
#[derive(Debug, Clone, PartialEq)]
pub struct Curve {
    /// `train` or `valid`.
    pub set: String,
    /// The name of the metric.
    pub metric: String,
    /// Its value after each round.
    pub values: Vec<f64>,
}
