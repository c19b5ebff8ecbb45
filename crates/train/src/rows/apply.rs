//! Adds finished trees to the scores.

use std::ops::Range;

use outgrow_runtime::{Job, Result};
use outgrow_store::columns::{ColumnId, Selection};

use super::{ApplyLane, OrderShape, STRIPE_WIDTH, ScoredRows, Stripes, sized};
use crate::bin_tree::BinTree;
use crate::kernel::LeafFinder;
use crate::lanes::spread_new;

/// Trees whose columns fit one window, so that their leaves can be found without routing.
struct Sweep {
    columns: Vec<ColumnId>,
    selection: Selection,
    /// Each with its output.
    finders: Vec<(LeafFinder, usize)>,
}

/// Some trees, ready to be added to one chunk after another.
pub(crate) struct Applier<'a> {
    rows: &'a ScoredRows,
    trees: &'a [BinTree],
    /// Sweeps that cover the trees in order, if there are such.
    sweeps: Option<Vec<Sweep>>,
    stripes: Stripes<'a>,
    shape: OrderShape,
}

impl Sweep {
    fn new(rows: &ScoredRows, trees: &[BinTree]) -> Option<Self> {
        let layout = &rows.data.layout;
        let mut columns: Vec<ColumnId> = rows.columns_of(trees).collect();
        columns.sort_unstable();
        columns.dedup();
        if columns.iter().any(|column| layout.columns.is_sparse(*column)) {
            return None;
        }
        let selection = rows.data.reader.select(columns.iter().copied());
        // Each thread has reserved a stripe with the widest gaps.
        if selection.window_bytes() > (3 * STRIPE_WIDTH * rows.scores.length()) as u64 {
            return None;
        }
        let finder = |tree: &BinTree| {
            let place = |feature: usize| {
                columns.partition_point(|column| *column < layout.column(feature, tree.copy))
            };
            Some((LeafFinder::new(tree, place)?, tree.output as usize))
        };
        let finders = trees.iter().map(finder).collect::<Option<_>>()?;
        Some(Self { columns, selection, finders })
    }
}

impl<'a> Applier<'a> {
    /// The most trees to give it, which bounds the memory of their finders.
    pub const MOST_TREES: usize = 32;

    pub fn new(rows: &'a ScoredRows, trees: &'a [BinTree]) -> Self {
        let most_nodes = trees.iter().map(|tree| tree.nodes.len()).max().unwrap_or(1);
        let sweeps = match Sweep::new(rows, trees).filter(|_| !trees.is_empty()) {
            Some(sweep) => Some(vec![sweep]),
            None => trees.chunks(1).map(|tree| Sweep::new(rows, tree)).collect(),
        };
        Self {
            rows,
            trees,
            sweeps,
            stripes: rows.stripes(trees),
            shape: OrderShape::new(rows.scores.length(), most_nodes.div_ceil(2)),
        }
    }

    /// Whether it finds leaves without routing, which is faster than routing even one level.
    pub fn sweeps(&self) -> bool {
        self.sweeps.is_some() && LeafFinder::takes(self.rows.scores.length())
    }

    pub fn add_to(&self, chunk: usize, lane: &mut ApplyLane, job: &Job) -> Result<()> {
        let count = self.rows.data.chunks()[chunk].rows;
        match self.sweeps.as_ref().filter(|_| LeafFinder::takes(count)) {
            Some(sweeps) => sweeps.iter().try_for_each(|sweep| self.sweep(sweep, chunk, lane)),
            None => self.route(chunk, lane, job),
        }
    }

    fn sweep(&self, sweep: &Sweep, chunk: usize, lane: &mut ApplyLane) -> Result<()> {
        let (rows, data) = (self.rows, &self.rows.data);
        let window = data.reader.window(chunk, &sweep.selection)?;
        let columns: Vec<&[u8]> = sweep.columns.iter().map(|id| window.cells(*id)).collect();
        let targets = data.layout.roles.counts.map(|_| data.targets(chunk)).transpose()?;
        let counts = targets.as_ref().and_then(|targets| targets.counts());
        let count = data.chunks()[chunk].rows;
        let leaves: &mut [u8] =
            &mut bytemuck::cast_slice_mut(sized(&mut lane.order, count.div_ceil(4)))[..count];
        sweep.finders.iter().try_for_each(|(finder, output)| {
            finder.find(&columns, leaves);
            let values = leaves.iter().map(|leaf| finder.values[usize::from(*leaf)]);
            rows.scores.modify(rows.slot(chunk, *output), &mut lane.scores, |scores| {
                let sums = scores.iter_mut().zip(values);
                match counts {
                    None => sums.for_each(|(score, value)| *score += value),
                    Some(counts) => sums.zip(counts).for_each(|((score, value), count)| {
                        *score += value * f32::from(*count > 0);
                    }),
                }
            })
        })
    }

    fn route(&self, chunk: usize, lane: &mut ApplyLane, job: &Job) -> Result<()> {
        let Self { rows, shape, .. } = *self;
        let slot = sized(&mut lane.order, shape.slot_length());
        let mut cursor = self.stripes.cursor(chunk);
        for tree in self.trees {
            job.check_cancelled()?;
            rows.start_order(chunk, shape, slot)?;
            while shape.advance(slot, tree, &rows.data.layout, &mut cursor, &mut lane.router)? {}
            rows.add_leaves(chunk, tree, shape.view(slot), &mut lane.scores)?;
        }
        Ok(())
    }
}

impl ScoredRows {
    /// Adds `trees` to the scores of `chunks`.
    pub fn apply(&self, trees: &[BinTree], chunks: Range<usize>, job: &Job) -> Result<()> {
        trees.chunks(Applier::MOST_TREES).try_for_each(|trees| {
            let applier = Applier::new(self, trees);
            spread_new(ApplyLane::default, chunks.clone(), job, |lane, chunk| {
                applier.add_to(chunk, lane, job)
            })
            .map(drop)
        })
    }
}
