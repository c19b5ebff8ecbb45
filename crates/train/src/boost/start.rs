//! What the training rows settle before the first tree: class weights and the base scores.

use std::sync::Mutex;

use outgrow_model::Link;
use outgrow_runtime::{Error, ExactSum, Job, Result, did_you_mean};

use super::quantiles::Residuals;
use crate::dataset::Dataset;
use crate::lanes::{lock, spread_new};
use crate::loss::{Derivatives, LossLane};
use crate::rows::ScoredRows;
use crate::task::label_problem;
use crate::{Objective, Params, Task};

/// The weights and labels of the training rows, summed.
pub(super) struct Summary {
    /// The weight of each class, or of all rows.
    weights: Vec<f64>,
    /// The label's mean, or each class's share under softmax.
    pub means: Vec<f64>,
    /// The mean magnitude of the label.
    pub label_size: f64,
    /// The mean weight of a row.
    pub row_weight: f64,
}

impl Summary {
    /// Also refuses a label outside the objective's domain, which a saved store may have.
    pub fn of(data: &Dataset, task: &Task, job: &Job) -> Result<Self> {
        let classes = task.classes().len();
        let totals = Mutex::new(vec![ExactSum::default(); classes.max(1) + 2]);
        let first_problem = Mutex::new(None::<(u64, String)>);
        let limited = label_problem(task.objective(), -1.0).is_some();
        spread_new(
            <(Vec<f64>, Vec<f32>)>::default,
            0..data.chunks().len(),
            job,
            |(labels, weights), chunk| {
                let targets = data.targets(chunk)?;
                targets.labels(labels, |label| label);
                targets.weights(weights);
                let mut sums = vec![0.0; classes.max(1)];
                let (mut label_sum, mut size_sum) = (0.0, 0.0);
                for (label, weight) in labels.iter().zip(&*weights) {
                    sums[if classes > 0 { *label as usize } else { 0 }] += f64::from(*weight);
                    label_sum += label * f64::from(*weight);
                    size_sum += label.abs() * f64::from(*weight);
                }
                lock(&totals)
                    .iter_mut()
                    .zip(sums.into_iter().chain([label_sum, size_sum]))
                    .for_each(|(total, sum)| total.add(sum));
                let rows =
                    (data.chunks()[chunk].first_row..).zip(labels.iter()).take_while(|_| limited);
                let problem = rows
                    .filter_map(|(row, label)| {
                        Some((row, label_problem(task.objective(), *label)?))
                    })
                    .next();
                let mut first = lock(&first_problem);
                *first = first.take().into_iter().chain(problem).min();
                Ok(())
            },
        )?;
        if let Some((row, problem)) = lock(&first_problem).take() {
            return Err(Error::input(format!(
                "row {} of the store, column {:?}: {problem}",
                row + 1,
                task.schema().label.name
            )));
        }
        let mut weights = ExactSum::values_over(std::mem::take(&mut lock(&totals)), job.ranks())?;
        let size_sum = weights.pop().unwrap_or_default();
        let (label_sum, total): (f64, f64) =
            (weights.pop().unwrap_or_default(), weights.iter().sum());
        if total <= 0.0 {
            return Err(Error::input(
                "there is no row to train on: none was chosen, or all have weight 0",
            ));
        }
        let means = match task.link() {
            Link::Softmax => weights.iter().map(|weight| weight / total).collect(),
            _ => vec![label_sum / total],
        };
        let (label_size, row_weight) = (size_sum / total, total / data.layout.rows as f64);
        Ok(Self { weights, means, label_size, row_weight })
    }

    /// The factor on each class's rows, or none.
    pub fn class_weights(&self, params: &Params, task: &Task) -> Result<Vec<f32>> {
        let (text, classes) = (params.class_weights.as_str(), task.classes());
        if text.is_empty() {
            return Ok(Vec::new());
        } else if text == "balanced" {
            let even = self.weights.iter().sum::<f64>() / classes.len() as f64;
            return Ok(self
                .weights
                .iter()
                .map(|weight| if *weight > 0.0 { (even / weight) as f32 } else { 1.0 })
                .collect());
        }
        let mut factors = vec![1.0; classes.len()];
        for entry in text.split(',') {
            let parsed = entry
                .rsplit_once(':')
                .and_then(|(name, factor)| Some((name.trim(), factor.trim().parse::<f32>().ok()?)));
            let Some((name, factor)) =
                parsed.filter(|(_, factor)| factor.is_finite() && *factor > 0.0)
            else {
                return Err(Error::usage(format!(
                    "--class-weights: write {entry:?} as CLASS:WEIGHT, with a weight above 0"
                )));
            };
            let class = classes.iter().position(|class| class == name).ok_or_else(|| {
                let hint = did_you_mean(name, classes.iter().map(String::as_str));
                Error::usage(format!("--class-weights: there is no class {name:?}{hint}"))
            })?;
            factors[class] = factor;
        }
        Ok(factors)
    }

    /// The constant scores with the lowest loss, leaving offsets aside.
    pub fn plain_base(&self, task: &Task, class_weights: &[f32]) -> Vec<f64> {
        let weight = |class: usize| {
            self.weights[class] * class_weights.get(class).map_or(1.0, |factor| f64::from(*factor))
        };
        // A class without rows gets half a row, so that its score is finite.
        let log_weight = |class: usize| {
            libm::log(if weight(class) > 0.0 { weight(class) } else { self.row_weight / 2.0 })
        };
        match task.link() {
            _ if task.objective() == Objective::Rank => vec![0.0],
            Link::Identity => self.means.clone(),
            Link::Log => vec![libm::log(self.means[0].max(1e-30))],
            Link::Logit => vec![log_weight(1) - log_weight(0)],
            Link::Softmax => {
                let total = libm::log((0..self.weights.len()).map(weight).sum());
                (0..self.weights.len()).map(|class| log_weight(class) - total).collect()
            }
        }
    }
}

/// Half of the labels' interquartile range, or of a wider range if that is empty.
pub(super) fn huber_delta(residuals: &Residuals<'_>) -> Result<f64> {
    for tail in [0.25, 0.05, 0.0] {
        let range = residuals.quantile(1.0 - tail)? - residuals.quantile(tail)?;
        if range > 0.0 && range.is_finite() {
            return Ok(range / 2.0);
        }
    }
    Ok(1.0)
}

/// Moves a plain base score to the best constant, where the two differ. No tree is scored yet.
pub(super) fn refine_base(loss: &mut Derivatives<'_>, residuals: &Residuals<'_>) -> Result<()> {
    let (task, rows) = (loss.task, residuals.rows);
    if let Some(quantile) =
        loss.refitted_quantile().or((task.objective() == Objective::Huber).then_some(0.5))
    {
        loss.base[0] += residuals.quantile(quantile)?;
    } else if task.objective() != Objective::Rank
        && (task.loss.is_some() || rows.data.layout.roles.offset.is_some())
    {
        let longest = if task.link() == Link::Identity { f64::MAX } else { 1.0 };
        for _ in 0..64 {
            let [gradient, _, hessian] = gradient_sums(loss, rows, residuals.job)?[0];
            let step =
                if hessian > 0.0 { (-gradient / hessian).clamp(-longest, longest) } else { 0.0 };
            if !step.is_finite() || step.abs() < 1e-6 * (1.0 + loss.base[0].abs()) {
                break;
            }
            loss.base[0] += step;
        }
    }
    Ok(())
}

/// For each output, the sums of the gradients, their squares and the hessians.
pub(super) fn gradient_sums(
    loss: &Derivatives<'_>,
    rows: &ScoredRows,
    job: &Job,
) -> Result<Vec<[f64; 3]>> {
    let totals = Mutex::new(vec![<[ExactSum; 3]>::default(); rows.outputs]);
    spread_new(LossLane::default, rows.all_chunks(), job, |lane, chunk| {
        loss.of_chunk(rows, chunk, lane, |output, gradients, hessians| {
            let sums =
                gradients.iter().zip(hessians).fold([0.0; 3], |sums, (gradient, hessian)| {
                    let gradient = f64::from(*gradient);
                    [
                        sums[0] + gradient,
                        sums[1] + gradient * gradient,
                        sums[2] + f64::from(*hessian),
                    ]
                });
            lock(&totals)[output].iter_mut().zip(sums).for_each(|(total, sum)| total.add(sum));
            Ok(())
        })
    })?;
    let own = std::mem::take(&mut *lock(&totals)).into_flattened();
    Ok(ExactSum::values_over(own, job.ranks())?.as_chunks().0.to_vec())
}
