//! Rounds whose splits are chosen on one sample, and whose values come from all rows.
//!
//! The trees are first grown as drafts. The pass that draws the next sample also sums the gradients
//! of all rows in their leaves, at the scores from before the first of them. The sample then tells
//! how each tree changes those sums for the next, which it can do with far less noise than it has
//! in the sums themselves.

use std::ops::Range;

use outgrow_runtime::{Error, MIB, Result, hash, release_freed_memory};

use super::review::Review;
use super::round::Learner;
use super::run::{Round, Run};
use super::sample::{self, Sampler};
use crate::bin_tree::BinTree;
use crate::dataset::Layout;
use crate::grow::{Scale, Totals};
use crate::rows::ScoredRows;

/// The most memory for maps of all rows during a pass. More would not be read a second time.
const MAPPED_BYTES: u64 = 48 * MIB;

/// Trees as the sample has them, and the scale of each.
#[derive(Default)]
struct Drafts {
    trees: Vec<BinTree>,
    scales: Vec<Scale>,
}

/// A sample, whose scores have the first `trees` trees.
pub(super) struct Drawn {
    layout: Layout,
    trees: usize,
}

impl Run<'_> {
    /// The next of the run's `own` rounds, up to a draw. `next_sample` is passed from call to call.
    pub(super) fn sampled_rounds(
        &mut self,
        own: Range<usize>,
        next_sample: &mut Option<Drawn>,
    ) -> Result<Vec<Round>> {
        let Learner { params, loss, job, .. } = self.learner;
        let (outputs, length) = (self.train.outputs, params.sample_rounds as usize);
        let next = self.progress.trees.len() / outputs;
        // A resumed run draws where an unbroken one did, and from the same scores.
        let (first, last) = (next - next % length, own.end.min(next - next % length + length));
        let drawn = match next_sample.take() {
            Some(drawn) => drawn,
            None => self.draw_alone(first.saturating_sub(length), first)?,
        };
        // It drafts the rounds that it has again, but not those that came from other data.
        let mut starts = vec![first, own.start.max(first), next];
        starts.dedup();
        let attempt = |start: usize| self.draft(&drawn, start..last).transpose();
        let mut drafts = starts.into_iter().find_map(attempt).transpose()?.unwrap_or_default();
        // Quantiles cannot be had from sums, so such leaves stay as the sample has them.
        let is_reviewed = loss.refitted_quantile().is_none();
        let reviewed = if is_reviewed { drafts.by_output() } else { Drafts::default() };
        let draw = (last < own.end).then_some((last, params.sample));
        let mut of_all = Vec::new();
        if is_reviewed || draw.is_some() {
            (of_all, *next_sample) = self.pass(first, &reviewed, draw)?;
        }

        let rows = self.open(&drawn, first, u64::MAX)?;
        let review = |trees, scales| Review::new(&rows, loss, trees, scales).of_all(job);
        let at_first =
            if is_reviewed { review(&reviewed.trees, &reviewed.scales)? } else { vec![] };
        drop(reviewed);
        rows.apply(&self.progress.trees[first * outputs..], rows.all_chunks(), job)?;
        let mut rounds = Vec::new();
        for (round, scales) in drafts.scales.chunks(outputs).enumerate() {
            let mut trees: Vec<BinTree> = drafts.trees.drain(..outputs).collect();
            if is_reviewed {
                let now = Review::new(&rows, loss, &trees, scales).of_all(job)?;
                for (output, (tree, now)) in trees.iter_mut().zip(now).enumerate() {
                    let index = output * (last - next) + round;
                    let moments = of_all[index].moved(tree, &at_first[index], &now);
                    self.learner.revalue(tree, &moments, scales[output]);
                }
            }
            rows.apply(&trees, rows.all_chunks(), job)?;
            rounds.push(Round { trees, train: self.measure().estimate(&rows)? });
        }
        Ok(rounds)
    }

    /// The sample for `round` by the scores after `rounds`, or all rows if it comes out empty.
    fn draw_alone(&mut self, rounds: usize, round: usize) -> Result<Drawn> {
        for share in [self.learner.params.sample, 1.0] {
            if let (_, Some(drawn)) = self.pass(rounds, &Drafts::default(), Some((round, share)))? {
                return Ok(drawn);
            }
        }
        Err(Error::input("there is no row to draw for --sample"))
    }

    /// A sample with its scores after `rounds` rounds, and with at most `mapped` bytes kept mapped.
    fn open(&self, drawn: &Drawn, rounds: usize, mapped: u64) -> Result<ScoredRows> {
        let (job, outputs) = (self.learner.job, self.train.outputs);
        // The stages take turns with the free memory, some as heap and some as maps.
        release_freed_memory();
        let mut rows = sample::open(drawn.layout.clone(), outputs, job)?;
        rows.data.reader.keep(job.budget().available().min(mapped))?;
        rows.apply(&self.progress.trees[drawn.trees..rounds * outputs], rows.all_chunks(), job)?;
        Ok(rows)
    }

    /// Grows `rounds` on a sample, and returns those that are new, unless an old one differs.
    fn draft(&mut self, drawn: &Drawn, rounds: Range<usize>) -> Result<Option<Drafts>> {
        let mut rows = self.open(drawn, rounds.start, 0)?;
        let state = self.learner.workspace(&mut rows, self.leaves)?;
        let mut known = self.progress.trees[rounds.start * rows.outputs..].iter();
        let mut drafts = Drafts::default();
        for round in rounds {
            for (tree, scale) in self.learner.grow(round, &rows, &state)? {
                match known.next() {
                    Some(own) if own.has_splits_of(&tree) => continue,
                    Some(_) => return Ok(None),
                    None => drafts.trees.push(tree),
                }
                drafts.scales.push(scale);
            }
        }
        Ok(Some(drafts))
    }

    /// Brings the scores of all rows up to `rounds` rounds, and sums their gradients in the leaves
    /// of `drafts`. `draw` has the first round and the share of a sample to draw.
    fn pass(
        &mut self,
        rounds: usize,
        drafts: &Drafts,
        draw: Option<(usize, f64)>,
    ) -> Result<(Vec<Totals>, Option<Drawn>)> {
        let Learner { params, loss, job, .. } = self.learner;
        release_freed_memory();
        self.train.data.reader.keep((job.budget().available() / 2).min(MAPPED_BYTES))?;
        let (rows, keys) = (&self.train, hash::stream(params.seed, "sample"));
        let review = Review::new(rows, loss, &drafts.trees, &drafts.scales);
        let trees = &self.progress.trees[self.applied..rounds * rows.outputs];
        let sampler = Sampler { rows, loss, share: draw.map_or(0.0, |(_, share)| share), job };
        let key = draw.map(|(round, _)| hash::keyed(keys, round as u64));
        let layout = sampler.pass(trees, &review, key)?;
        let totals = review.finish(job)?;
        self.applied += trees.len();
        self.train.data.reader.keep(0)?;
        Ok((totals, layout.map(|layout| Drawn { layout, trees: self.applied })))
    }
}

impl Drafts {
    /// A copy with the trees of one output after another.
    fn by_output(&self) -> Self {
        let mut all: Vec<_> = self.trees.iter().cloned().zip(self.scales.iter().copied()).collect();
        all.sort_by_key(|(tree, _)| tree.output);
        let (trees, scales) = all.into_iter().unzip();
        Self { trees, scales }
    }
}
