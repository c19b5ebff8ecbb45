//! Minimal variance sampling: rows drawn in proportion to their gradient, into a smaller store.
//!
//! One pass brings the scores up to date, reviews the trees of the last sample and draws. It goes
//! wave by wave, and a wave is small enough to be still in the page cache when its chosen rows are
//! copied.

use outgrow_runtime::{Job, MIB, Result, hash};

use super::review::Review;
use crate::Objective;
use crate::bin_tree::BinTree;
use crate::dataset::{Dataset, Layout};
use crate::kernel::vectorised;
use crate::lanes::spread_new;
use crate::loss::{Derivatives, LossLane};
use crate::rows::{Applier, ApplyLane, Compactor, Picks, ScoredRows, Slots, Wave};

const WAVE_BYTES: u64 = 512 * MIB;
/// The lowest chance, as a part of the share that is drawn.
const FLOOR: f64 = 0.5;
/// A gradient's size is kept as this many leading bits of its square.
const SIZE_BITS: u32 = 11;
const SIZES: usize = 1 << SIZE_BITS;

pub(super) struct Sampler<'a> {
    pub rows: &'a ScoredRows,
    pub loss: &'a Derivatives<'a>,
    pub share: f64,
    pub job: &'a Job,
}

#[derive(Default)]
struct Lane {
    apply: ApplyLane,
    loss: LossLane,
    squares: Vec<f32>,
    sizes: Vec<u16>,
    /// How many rows of the view have each size.
    counts: Vec<u64>,
}

impl Sampler<'_> {
    /// Adds `trees` to the scores, and the rows to `review`. With a `key` it also draws. The last
    /// columns of the sample are the scores.
    pub fn pass(
        &self,
        trees: &[BinTree],
        review: &Review<'_>,
        key: Option<u64>,
    ) -> Result<Option<Layout>> {
        let (rows, job) = (self.rows, self.job);
        let columns = &rows.data.layout.columns;
        let waves = job.ranks().total(columns.bytes())?.div_ceil(WAVE_BYTES);
        let wave_chunks = columns.whole().chunks.div_ceil(waves as usize);
        let (slots, length) = (key.map_or(0, |_| wave_chunks), columns.largest_chunk());
        let sizes = Slots::<u16>::new(slots, length, &mut job.budget().available(), job)?;
        let mut compactor = Compactor::new(&rows.data, Some(rows));
        let (earlier, latest) = trees.split_at(trees.len().saturating_sub(Applier::MOST_TREES));
        let applier = Applier::new(rows, latest);
        for step in Wave::steps(columns, wave_chunks, job.ranks())? {
            let (wave, first) = (step.chunks.clone(), step.chunks.start);
            rows.apply(earlier, wave.clone(), job)?;
            let lanes = spread_new(Lane::default, wave.clone(), job, |lane, chunk| {
                let Lane { apply, loss, squares, .. } = lane;
                applier.add_to(chunk, apply, job)?;
                squares.clear();
                squares.resize(key.map_or(0, |_| rows.data.chunks()[chunk].rows), 0.0);
                review.add(chunk, apply, loss, |gradients| {
                    let pairs = squares.iter_mut().zip(gradients);
                    pairs.for_each(|(square, gradient)| *square += gradient * gradient);
                })?;
                key.map_or(Ok(()), |_| {
                    self.measure(chunk, lane)?;
                    sizes.write(chunk - first, 0, &lane.sizes)
                })
            })?;
            let Some(key) = key else { continue };
            let counts: Vec<u64> = (0..SIZES)
                .map(|size| lanes.iter().filter_map(|lane| lane.counts.get(size)).sum())
                .collect();
            drop(lanes);
            let chances = chances(&step.sum(counts, job.ranks())?, self.share);
            compactor.add(&step, job, |chunk, picks| {
                let all = 0..rows.data.chunks()[chunk].rows;
                sizes.read(chunk - first, all, &mut Vec::new(), |sizes| {
                    self.pick(key, chunk, sizes, &chances, picks)
                })?
            })?;
        }
        compactor.finish(job)
    }

    /// Turns the lane's squared gradients into sizes, and counts those.
    fn measure(&self, chunk: usize, lane: &mut Lane) -> Result<()> {
        let Lane { squares, sizes, counts, .. } = lane;
        let targets = self.rows.data.targets(chunk)?;
        if self.draws_groups() {
            for group in targets.group_ranges() {
                let mean = squares[group.clone()].iter().sum::<f32>() / group.len() as f32;
                squares[group].fill(mean);
            }
        }
        sizes.clear();
        // Size 0 is kept for the rows outside the view.
        sizes.extend(
            squares
                .iter()
                .map(|square| ((square.min(f32::MAX).to_bits() >> (31 - SIZE_BITS)) as u16).max(1)),
        );
        sizes
            .iter_mut()
            .zip(targets.counts().unwrap_or_default())
            .for_each(|(size, count)| *size *= u16::from(*count > 0));
        counts.resize(SIZES, 0);
        sizes.iter().for_each(|size| counts[usize::from(*size)] += 1);
        Ok(())
    }

    fn pick(
        &self,
        draw_key: u64,
        chunk: usize,
        sizes: &[u16],
        chances: &[f32; SIZES],
        picks: &mut Picks,
    ) -> Result<()> {
        let targets = self.rows.data.targets(chunk)?;
        let key = hash::keyed(draw_key, self.rows.data.chunks()[chunk].first_row) as u32;
        let lot = |bits: u32| (bits >> 8) as i32 as f32 / (1 << 24) as f32;
        let mut lots = vec![0.0; sizes.len()];
        match targets.groups().filter(|_| self.draws_groups()) {
            Some(groups) => lots
                .iter_mut()
                .zip(groups)
                .for_each(|(own, group)| *own = lot(hash::keyed(draw_key, *group) as u32)),
            None => vectorised(
                #[inline(always)]
                || {
                    lots.iter_mut()
                        .zip(0..u32::MAX)
                        .for_each(|(own, row)| *own = lot(crate::grow::row_noise(key, row)))
                },
            ),
        }
        let chance = |row: usize| chances[usize::from(sizes[row]) % SIZES];
        picks.rows.resize(sizes.len(), 0);
        let mut count = 0;
        for (row, lot) in lots.iter().enumerate() {
            picks.rows[count] = row as u16;
            count += usize::from(*lot < chance(row));
        }
        picks.rows.truncate(count);
        targets.weights(&mut lots);
        picks.weights.extend(
            picks.rows.iter().map(|row| lots[usize::from(*row)] / chance(usize::from(*row))),
        );
        Ok(())
    }

    fn draws_groups(&self) -> bool {
        self.loss.task.objective() == Objective::Rank
    }
}

/// The chance of each size, such that `share` of the rows are drawn. No chance is below a floor,
/// because a sample serves several trees, for which a small gradient may not stay small.
fn chances(counts: &[u64], share: f64) -> [f32; SIZES] {
    let magnitude = |size: usize| {
        f64::from(f32::from_bits(((size as u32) << (31 - SIZE_BITS)).min(f32::MAX.to_bits())))
            .sqrt()
    };
    let floor = share * FLOOR;
    let chance = |size: usize, factor: f64| {
        if size == 0 { 0.0 } else { (magnitude(size) * factor).clamp(floor, 1.0) }
    };
    let wanted = share * counts[1..].iter().sum::<u64>() as f64;
    let [mut low, mut high] = [1e-25, 1e25f64];
    for _ in 0..24 {
        let middle = (low * high).sqrt();
        let drawn: f64 = counts
            .iter()
            .enumerate()
            .map(|(size, count)| *count as f64 * chance(size, middle))
            .sum();
        *(if drawn < wanted { &mut low } else { &mut high }) = middle;
    }
    std::array::from_fn(|size| chance(size, high) as f32)
}

/// Opens a drawn sample, with its scores.
pub(super) fn open(layout: Layout, outputs: usize, job: &Job) -> Result<ScoredRows> {
    let allowance = &mut job.budget().available();
    let rows = ScoredRows::new(Dataset::open(layout, job), outputs, allowance, job)?;
    let columns = &rows.data.layout.columns;
    spread_new(
        || (),
        rows.all_chunks(),
        job,
        |(), chunk| {
            (0..outputs).try_for_each(|output| {
                rows.scores.write(
                    rows.slot(chunk, output),
                    0,
                    &columns.read(chunk, columns.width() - outputs + output)?,
                )
            })
        },
    )?;
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chances_follow_the_gradient_and_add_up_to_the_share() {
        let size = |gradient: f32| ((gradient * gradient).to_bits() >> (31 - SIZE_BITS)) as usize;
        let mut counts = vec![0; SIZES];
        (counts[0], counts[1], counts[size(1.0)], counts[size(2.0)], counts[size(1e6)]) =
            (999, 200, 400, 390, 10);
        let chances = chances(&counts, 0.2);
        let drawn: f32 =
            counts.iter().zip(chances).map(|(count, chance)| *count as f32 * chance).sum();
        assert!((drawn - 200.0).abs() < 0.01);
        assert_eq!([chances[0], chances[1], chances[size(1e6)]], [0.0, 0.1, 1.0]);
        assert_eq!(chances[size(2.0)], 2.0 * chances[size(1.0)]);
    }
}
