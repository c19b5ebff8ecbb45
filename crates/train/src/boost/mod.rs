//! Boosting one member, from the choice of rows to the finished trees.

mod checkpoint;
mod features;
mod measure;
mod memory;
mod quantiles;
mod refit;
mod review;
mod round;
mod run;
mod sample;
mod sampled;
mod scratch;
mod start;

use std::collections::{BTreeMap, BTreeSet};

use outgrow_metrics::MetricValue;
use outgrow_model::{Curve, Member};
use outgrow_runtime::{Error, Job, Result, hash, release_freed_memory};
use outgrow_store::{Store, View};

use checkpoint::{Checkpoint, Identity, Progress};
pub use checkpoint::{Checkpointing, checkpoint_log, is_checkpoint, verify_checkpoint};
use features::Prepared;
pub use memory::smallest_training_memory;
use quantiles::Residuals;
use round::Learner;
use run::Run;
pub use scratch::training_scratch;

use crate::bin_tree::BinTree;
use crate::feature::{Constraints, Feature};
use crate::grow::{Extent, Grower, Plan, Searched, Workspace};
use crate::loss::Derivatives;
use crate::rows::ScoredRows;
use crate::{Objective, Params, Task, member};

/// Some rows of a store.
#[derive(Debug, Clone, Copy)]
pub struct Rows<'a> {
    /// The store.
    pub store: &'a Store,
    /// Its rows.
    pub view: &'a View,
}

/// What one member is trained on.
pub struct Training<'a> {
    /// The objective and the metrics.
    pub task: &'a Task,
    /// The settings. Holding out rows and planning members is left to the caller.
    pub params: &'a Params,
    /// The rows to learn from.
    pub rows: Rows<'a>,
    /// The rows to measure after each round, from the same store or one with its cuts.
    pub valid: Option<Rows<'a>>,
    /// The columns of the schema to use, in rising order, if not all.
    pub features: Option<&'a [usize]>,
    /// A member to add the rounds to.
    pub start: Option<&'a Member>,
    /// Where to keep the progress. Of several ranks, only the first does.
    pub checkpoint: Option<Checkpointing>,
}

/// A trained member and how it did. The budget no longer counts it.
#[derive(Debug)]
pub struct Trained {
    /// The member.
    pub member: Member,
    /// The rounds that it has.
    pub rounds: u32,
    /// When each round of this call ended, in seconds since the job began.
    pub round_seconds: Vec<f64>,
    /// The metrics on the training rows.
    pub train: Vec<MetricValue>,
    /// The metrics on the validation rows, if there are any.
    pub valid: Vec<MetricValue>,
}

impl<'a> Training<'a> {
    /// Training on `rows` with all features, and nothing else.
    pub fn new(task: &'a Task, params: &'a Params, rows: Rows<'a>) -> Self {
        Self { task, params, rows, valid: None, features: None, start: None, checkpoint: None }
    }

    /// Trains, with whatever is free in the job's budget.
    pub fn run(&self, job: &Job) -> Result<Trained> {
        // On a thread of the pool, handing out work needs no trip through the kernel.
        let trained = job.install(|| self.train(job));
        release_freed_memory();
        trained
    }

    fn train(&self, job: &Job) -> Result<Trained> {
        let (task, mut params, outputs) = (self.task, self.params.clone(), self.task.outputs());
        params.objective = task.objective();
        if params.early_stop.is_some() && self.valid.is_none() {
            return Err(Error::usage("--early-stop needs --valid or --valid-fraction"));
        }
        let constraints = Constraints::parse(&params, task.schema())?;
        let old_nodes =
            self.start.map_or(0, |start| start.trees.iter().map(|tree| tree.nodes.len()).sum());
        let old_trees = BinTree::bytes(self.start.map_or(0, |start| start.trees.len()), old_nodes);
        let mut tree_memory = job.budget().reserve(old_trees, memory::TREES)?;
        let Prepared { features, train, valid, trees, summary, memory: _features } =
            features::prepare(self, job)?;
        release_freed_memory();

        let layout = &train.layout;
        let searched = Searched::new(&features, layout, &constraints, &params, job)?;
        let dense = searched.dense.iter().map(|feature| layout.column(*feature, 0));
        let mut extent = Extent::new(
            &params,
            layout.columns.whole().rows,
            dense.collect::<BTreeSet<_>>().len(),
            layout.columns.width(),
            job.threads(),
        );
        extent.chunks = extent.chunks.div_ceil(job.ranks().count());
        extent.has_sparse = searched.dense.len() < features.len();
        let messages = if job.ranks().are_many() { 3 } else { 0 };
        let tallies = (job.threads() + messages) as u64 * task.metrics().tally_bytes();
        let (side, smallest) = (
            memory::side_bytes(&params, &extent, outputs) + tallies,
            Plan::new(&extent, 0).bytes(&extent),
        );
        let mut new_trees = memory::tree_bytes(&params, &extent, outputs);
        if memory::may_stop_early(&params) {
            new_trees = new_trees.min(job.budget().available().saturating_sub(side + smallest) / 2);
        }
        job.budget().require(new_trees + side + smallest, memory::TREES)?;
        tree_memory.resize(old_trees + new_trees, memory::TREES)?;
        let _side = job.budget().reserve(side, "the threads' buffers")?;
        let scores = ScoredRows::bytes(&train, outputs);
        let state = scores + Workspace::bytes(train.chunks().len(), outputs, &extent);
        let state = (state as f64 * params.sample) as u64;
        let free = job.budget().available();
        let grower = Grower::new(&extent, searched, free - state.min(free / 3), job)?;
        // Orders and gradients are read at every level of a tree, but scores only twice.
        let mut allowance = job.budget().available().saturating_sub(if params.sample < 1.0 {
            state + (layout.columns.bytes() as f64 * params.sample) as u64
        } else {
            state - scores
        });
        let valid =
            valid.map(|valid| ScoredRows::new(valid, outputs, &mut allowance, job)).transpose()?;
        let train = ScoredRows::new(train, outputs, &mut allowance, job)?;

        let class_weights = summary.class_weights(&params, task)?;
        let base = summary.plain_base(task, &class_weights);
        let residuals =
            Residuals { rows: &train, base: base[0], row_weight: summary.row_weight, job };
        if params.objective == Objective::Huber && params.huber_delta.is_none() {
            params.huber_delta = Some(start::huber_delta(&residuals)?);
        }
        let mut loss = Derivatives::new(task, &params, base, class_weights);
        match self.start {
            Some(start) => loss.base.clone_from(&start.base_scores),
            None => start::refine_base(&mut loss, &residuals)?,
        }

        let sums = start::gradient_sums(&loss, &train, job)?;
        let first_squares =
            sums.iter().map(|[_, squares, _]| squares / train.data.layout.rows as f64).collect();

        let saves = job.ranks().any(self.checkpoint.is_some())?;
        let identity = saves.then(|| self.identity(&params, &features, job)).transpose()?;
        let checkpoint = self.checkpoint.as_ref().zip(identity);
        let mut checkpoint =
            checkpoint.map(|(options, identity)| Checkpoint::new(options, identity));
        let resumed = checkpoint
            .as_mut()
            .map(|checkpoint| checkpoint.load(features.len(), outputs))
            .transpose()?
            .flatten();
        let resumed = job.ranks().broadcast(0, resumed)?;
        if let Some(progress) = &resumed {
            job.note(&format!("resuming after round {}", progress.train.len()));
        }
        let lanes = (0..job.threads()).map(|_| Default::default()).collect();
        let row_weight = summary.row_weight;
        let mut run = Run {
            learner: Learner {
                params: &params,
                features: &features,
                constraints: &constraints,
                loss: &loss,
                row_weight,
                first_squares,
                grower,
                lanes,
                job,
            },
            train,
            valid,
            progress: resumed.unwrap_or(Progress { trees, ..Progress::default() }),
            checkpoint,
            tree_memory,
            leaves: extent.growing_leaves,
            round_seconds: Vec::new(),
            applied: 0,
        };
        run.boost()?;
        let [train, valid] = run.finish()?;
        let (progress, round_seconds) =
            (std::mem::take(&mut run.progress), std::mem::take(&mut run.round_seconds));
        drop(run);
        release_freed_memory();

        let (curves, rounds) = (self.curves(&progress), (progress.trees.len() / outputs) as u32);
        let (trees, tables) =
            member::release(progress.trees, features, task.schema().columns.len());
        let mut settings = self.settings(&params);
        settings.insert("trees".to_owned(), rounds.to_string());
        let member =
            Member { weight: 1.0, base_scores: loss.base, tables, trees, settings, curves };
        Ok(Trained { member, rounds, round_seconds, train, valid })
    }

    /// The settings that shape each round, whenever the run ends.
    fn settings(&self, params: &Params) -> BTreeMap<String, String> {
        let mut settings = params.settings();
        settings.retain(|name, _| name != "trees" && name != "time-limit");
        settings.insert("objective".to_owned(), self.task.name().to_owned());
        settings
    }

    fn identity(&self, params: &Params, features: &[Feature], job: &Job) -> Result<Identity> {
        let mut identity: Identity = self
            .settings(params)
            .into_iter()
            .map(|(name, value)| (format!("--{name}"), value))
            .collect();
        for (name, rows) in
            [("the training data", Some(self.rows)), ("the validation data", self.valid)]
        {
            let Some(Rows { store, view }) = rows else { continue };
            let chunks = 0..view.counts().map_or(0, |counts| counts.chunks().len());
            let checksum = |chunk| Ok(crc32fast::hash(&view.read(chunk)?.unwrap_or_default()));
            let checksums = job.ranks().concat(chunks.map(checksum).collect::<Result<_>>()?)?;
            let sum = checksums.into_iter().map(u64::from).fold(store.content_hash, hash::keyed);
            identity.insert(name.to_owned(), format!("{sum:x}"));
        }
        // Saved trees name the cells of bundles.
        let digits = features.iter().filter_map(|feature| Some(feature.digit.as_ref()?.hash()));
        let bundles = digits.reduce(hash::keyed).map(|sum| format!("{sum:x}"));
        identity.extend(bundles.map(|sum| ("the way that columns are bundled".to_owned(), sum)));
        let features = self.features.map(|features| hash::bytes(bytemuck::cast_slice(features)));
        identity
            .extend(features.map(|sum| ("the choice of features".to_owned(), format!("{sum:x}"))));
        let leaves = self.start.map(|start| start.trees.iter().flat_map(|tree| &tree.nodes));
        let start = leaves
            .map(|nodes| nodes.fold(0, |sum, node| hash::keyed(sum, node.value.to_bits().into())));
        identity.extend(start.map(|sum| ("the model to continue".to_owned(), format!("{sum:x}"))));
        Ok(identity)
    }

    /// The curves of this run, after those of the member it continues where that has them.
    fn curves(&self, progress: &Progress) -> Vec<Curve> {
        let mut curves = Vec::new();
        for (set, rounds) in [("train", &progress.train), ("valid", &progress.valid)] {
            for (index, metric) in
                self.task.metrics().names().into_iter().enumerate().filter(|_| !rounds.is_empty())
            {
                let earlier = self.start.and_then(|start| {
                    start.curves.iter().find(|curve| curve.set == set && curve.metric == metric)
                });
                let mut values = earlier.map_or(Vec::new(), |curve| curve.values.clone());
                values.extend(rounds.iter().filter_map(|values| values.get(index)));
                curves.push(Curve { set: set.to_owned(), metric, values });
            }
        }
        curves
    }
}
