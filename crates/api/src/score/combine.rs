//! Joining models that were trained apart.

use std::sync::Arc;

use outgrow_ensemble::WeightFitter;
use outgrow_model as inner;

use super::Evaluator;
use super::labelled::{Labelled, Output};
use crate::{Data, Job, Model, Result};

impl Model {
    /// One model with the members of all of `models`, which may differ in their features,
    /// dictionaries and order of classes.
    ///
    /// `method` is `scores` (their mean), `probabilities` (their mean), `median` or `vote`.
    pub fn combine(models: impl IntoIterator<Item = Model>, method: &str) -> Result<Self> {
        let combiner = inner::Combiner::parse(method)?;
        let models = models.into_iter().map(Self::into_inner).collect();
        inner::Model::combine(models, combiner).map(Self::new)
    }

    /// Each member's share in the model. The shares sum to 1.
    pub fn weights(&self) -> Vec<f64> {
        let weights = self.inner.members.iter().map(|member| member.weight);
        let total: f64 = weights.clone().sum();
        weights.map(|weight| weight / total).collect()
    }

    /// The model without its layout, and without a copy unless it is shared.
    pub(crate) fn into_inner(self) -> inner::Model {
        let inner = Arc::clone(&self.inner);
        drop(self);
        Arc::unwrap_or_clone(inner)
    }
}

impl Evaluator {
    /// The model with non-negative weights for its members, fitted to the first metric (or else
    /// the objective's own) on `data`, which none of them should have been trained on.
    pub fn fit_weights(&self, data: Data, job: &Job) -> Result<Model> {
        let metrics = self.chosen("")?.first();
        let mut labelled = Labelled::open(self, data, &metrics, job)?;
        let copy = self.model.inner.heap_bytes();
        labelled.require("fitting the weights", copy)?;
        let _memory = job.inner.budget().reserve(copy, "fitting the weights")?;
        let mut fitter = WeightFitter::new(&self.model.inner, &metrics, &job.inner)?;
        labelled.scan(Output::MemberScores, "fit", |piece| {
            fitter.add(&piece.scored);
            Ok(())
        })?;
        let mut model = inner::Model::clone(&self.model.inner);
        job.inner.note(fitter.finish(&mut model, &job.inner)?.to_string().trim_end());
        Ok(Model::new(model))
    }
}
