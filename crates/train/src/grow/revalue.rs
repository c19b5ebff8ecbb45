//! The values of a tree whose splits were chosen on a sample, from its sums over all rows.

use outgrow_runtime::{Ranks, Result};

use super::draft::Fitted;
use super::fixed_point::{Scale, Sums};
use super::shrink::shrink;
use super::split::Rules;
use crate::Params;
use crate::bin_tree::BinTree;

/// The number of rows, and the sums of their gradients, squared gradients and hessians.
pub(crate) type Moments = [f64; 4];

/// The parts of an integer unit that are kept, for the many rows that are below one unit.
const PARTS: f64 = (1u64 << 24) as f64;
/// The most that one chunk adds, which leaves room for 2^32 of them.
const MOST: f64 = (1u128 << 94) as f64;

/// A tree's values are stretched at most so many times, and not beyond this learning rate.
const LONGEST_STRETCH: f64 = 3.0;
const LONGEST_RATE: f64 = 0.3;

/// The moments of each leaf of a tree, as integers, so that chunks may be added in any order.
pub(crate) struct Totals {
    scale: Scale,
    nodes: Vec<[i128; 4]>,
}

impl Totals {
    pub const NODE_BYTES: u64 = size_of::<[i128; 4]>() as u64;

    pub fn new(tree: &BinTree, scale: Scale) -> Self {
        Self { scale, nodes: vec![[0; 4]; tree.nodes.len()] }
    }

    /// Adds one chunk's rows of a leaf.
    pub fn add(&mut self, leaf: usize, moments: Moments) {
        let units = self.units();
        for ((total, moment), unit) in self.nodes[leaf].iter_mut().zip(moments).zip(units) {
            let parts = moment * unit;
            // The short conversion is many times as fast.
            *total += match parts.abs() < i64::MAX as f64 {
                true => i128::from(parts as i64),
                false => parts.clamp(-MOST, MOST) as i128,
            };
        }
    }

    /// Adds what the other ranks have found.
    pub fn join_ranks(&mut self, ranks: &Ranks) -> Result<()> {
        self.nodes = ranks.merge(std::mem::take(&mut self.nodes), |own, later| {
            let totals = own.as_flattened_mut().iter_mut();
            totals.zip(later.as_flattened()).for_each(|(total, more)| *total += more);
        })?;
        Ok(())
    }

    fn units(&self) -> Moments {
        let (gradient, hessian) = (f64::from(self.scale.gradient), f64::from(self.scale.hessian));
        [1.0, gradient * PARTS, gradient * gradient * PARTS, hessian * PARTS]
    }

    /// The moments of every node of `tree` at later scores, at which a sample that had the totals
    /// `then` has those of `now`.
    pub fn moved(&self, tree: &BinTree, then: &Self, now: &Self) -> Vec<Moments> {
        let units = self.units();
        let real = |totals: [i128; 4]| std::array::from_fn(|at| totals[at] as f64 / units[at]);
        let ratio = |one: f64, other: f64| if other > 0.0 { one / other } else { 1.0 };
        let moved = |node: usize| {
            let [all, then, now]: [Moments; 3] = [self, then, now].map(|it| real(it.nodes[node]));
            let change = (now[1] - then[1]) * ratio(all[3], then[3]);
            let [squares, hessians] = [2, 3].map(|at| all[at] * ratio(now[at], then[at]));
            [all[0], all[1] + change, squares, hessians]
        };
        let mut moments: Vec<Moments> = (0..self.nodes.len()).map(moved).collect();
        add_up(tree, &mut moments);
        moments
    }
}

/// Sets the moments of each branch from those of the leaves.
pub(super) fn add_up(tree: &BinTree, moments: &mut [Moments]) {
    for (index, node) in tree.nodes.iter().enumerate().rev().filter(|(_, node)| !node.is_leaf()) {
        let [left, right] = [0, 1].map(|side| moments[node.left as usize + side]);
        moments[index] = std::array::from_fn(|at| left[at] + right[at]);
    }
}

/// Replaces the values, gains and row counts of `tree`. `direction` is a feature's constraint.
pub(crate) fn revalue(
    tree: &mut BinTree,
    moments: &[Moments],
    scale: Scale,
    params: &Params,
    max_step: f64,
    first_square: f64,
    direction: impl Fn(usize) -> i8,
) {
    let rules = Rules::new(params, scale);
    let sums = |node: usize| {
        let [rows, gradient, _, hessian] = moments[node];
        Sums {
            gradient: (gradient * f64::from(scale.gradient)).round() as i64,
            hessian: (hessian * f64::from(scale.hessian)).round() as i64,
            rows: rows as i64,
        }
    };
    let gains = |tree: &BinTree| tree.nodes.iter().map(|node| f64::from(node.gain)).sum::<f64>();
    let promised = gains(tree);
    let (mut all_bounds, mut fitted) = (vec![[-max_step, max_step]; moments.len()], Vec::new());
    for (index, node) in tree.nodes.iter_mut().enumerate() {
        let (own, bounds, left) = (sums(index), all_bounds[index], node.left as usize);
        let mut gain = 0.0;
        if !node.is_leaf() {
            let sides = [sums(left), sums(left + 1)];
            let below = rules.side_bounds(sides, bounds, direction(node.feature as usize));
            [all_bounds[left], all_bounds[left + 1]] = below;
            let saved = rules.saved(sides[0], below[0]) + rules.saved(sides[1], below[1]);
            gain = (saved - rules.saved(own, bounds)).max(0.0);
        }
        (node.rows, node.gain) = (own.rows as u64, (gain as f32).min(f32::MAX));
        let (value, hessian) = (rules.value(own, bounds), moments[index][3]);
        fitted.push(Fitted { value, bounds, gain, hessian });
    }
    // The sample's own values would have been larger by about this much. Keeping their length
    // makes up for splits that catch less of the gradient than those of all rows would.
    let longest = LONGEST_STRETCH.min(LONGEST_RATE / params.learning_rate);
    let wanted = if promised > 0.0 { (promised / gains(tree)).sqrt() } else { 1.0 };
    let stretch = wanted.min(longest).max(1.0);
    // The rows that had no say in a split add only their own noise to its gain.
    let by_chance =
        params.sample * params.shrinkage + (1.0 - params.sample) * params.shrinkage.min(1.0);
    shrink(tree, &fitted, moments, by_chance * stretch, first_square, params);
    let limit = max_step * params.learning_rate;
    for node in &mut tree.nodes {
        node.value = (f64::from(node.value) * stretch).clamp(-limit, limit) as f32;
    }
}
