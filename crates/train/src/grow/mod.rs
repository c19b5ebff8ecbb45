//! Grows one tree, level by level, streaming blocks of features past the rows' gradients.

mod by_row;
mod draft;
mod exchange;
mod fixed_point;
mod histogram;
mod level;
mod parents;
mod plan;
mod revalue;
mod searched;
mod shrink;
mod sparse;
mod split;

use std::sync::{Mutex, PoisonError};

use outgrow_runtime::{Job, Reservation, Result, hash};

use by_row::ByRow;
use draft::Draft;
pub(crate) use fixed_point::{Scale, Spread, row_noise};
use histogram::Block;
use level::{Lane, Level};
use parents::Parents;
pub(crate) use parents::usual_parent_bytes;
pub(crate) use plan::{Extent, Plan};
pub(crate) use revalue::{Moments, Totals, revalue};
pub(crate) use searched::Searched;
use sparse::{SparseColumns, SparseLane};

use crate::Params;
use crate::bin_tree::BinTree;
use crate::feature::{Constraints, Feature, OpenTo};
use crate::lanes::spread_new;
use crate::rows::{Applier, ApplyLane, Leaves, Order, OrderShape, ScoredRows, Slots, Stripes};

/// The per-row state of the rows that trees are grown on, beside their scores.
pub(crate) struct Workspace {
    /// A slot for each chunk and output, numbered like the scores.
    pub gradients: Slots<u32>,
    /// A slot for each chunk.
    pub orders: Slots<u32>,
    pub shape: OrderShape,
    /// With sparse columns, a slot for each chunk: each row's node and gradient, in row order.
    marks: Option<Slots<u64>>,
    by_row: Option<ByRow>,
}

impl Workspace {
    /// The memory that holds all of it.
    pub fn bytes(chunks: usize, outputs: usize, extent: &Extent) -> u64 {
        let Extent { chunk_rows, leaves, has_sparse, .. } = *extent;
        let marks = if has_sparse { Slots::<u64>::bytes(chunks, chunk_rows) } else { 0 };
        let order = OrderShape::new(chunk_rows, leaves).slot_length();
        Slots::<u32>::bytes(chunks, order)
            + Slots::<u32>::bytes(chunks * outputs, chunk_rows)
            + marks
    }

    pub fn new(
        chunks: usize,
        chunk_rows: usize,
        outputs: usize,
        leaves: usize,
        has_sparse: bool,
        allowance: &mut u64,
        job: &Job,
    ) -> Result<Self> {
        let shape = OrderShape::new(chunk_rows, leaves);
        let marks =
            has_sparse.then(|| Slots::new(chunks, chunk_rows, allowance, job)).transpose()?;
        let orders = Slots::new(chunks, shape.slot_length(), allowance, job)?.in_passes(1);
        Ok(Self {
            gradients: Slots::new(chunks * outputs, chunk_rows, allowance, job)?.in_passes(outputs),
            orders,
            shape,
            marks,
            by_row: None,
        })
    }

    /// Routes the rows the rest of the way to the leaves of a tree just grown. With `score`, adds
    /// the leaves to the scores; without, keeps the order for another look.
    pub fn settle(&self, rows: &ScoredRows, grown: &Grown, score: bool, job: &Job) -> Result<()> {
        let trees = std::slice::from_ref(&grown.tree);
        let applier = Some(Applier::new(rows, trees))
            .filter(|applier| score && (!grown.rows_follow || applier.beats_routing()));
        let stripes = rows.stripes(trees);
        spread_new(ApplyLane::default, rows.all_chunks(), job, |lane, chunk| {
            if let Some(applier) = &applier {
                return applier.add_to(chunk, lane, job);
            }
            self.with_leaves(rows, grown, &stripes, chunk, lane, |order, buffer| {
                let add = |scores: &mut _| Leaves::Routed(order).add(&grown.tree, None, scores);
                let slot = rows.slot(chunk, grown.tree.output as usize);
                if score { rows.scores.modify(slot, buffer, add) } else { Ok(()) }
            })
        })
        .map(drop)
    }

    /// Shows `look` the rows of one chunk in their leaves, and a buffer for scores.
    fn with_leaves(
        &self,
        rows: &ScoredRows,
        grown: &Grown,
        stripes: &Stripes<'_>,
        chunk: usize,
        lane: &mut ApplyLane,
        look: impl FnOnce(Order<'_>, &mut Vec<f32>) -> Result<()>,
    ) -> Result<()> {
        self.orders.modify(chunk, &mut lane.order, |slot| {
            if !grown.rows_follow {
                rows.start_order(chunk, self.shape, slot)?;
            }
            let (mut cursor, layout) = (stripes.cursor(chunk), &rows.data.layout);
            while self.shape.advance(slot, &grown.tree, layout, &mut cursor, &mut lane.router)? {}
            look(self.shape.view(slot), &mut lane.scores)
        })?
    }
}

/// What one tree is grown from.
pub(crate) struct TreeInputs<'a> {
    pub rows: &'a ScoredRows,
    pub features: &'a [Feature],
    pub constraints: &'a Constraints,
    pub params: &'a Params,
    pub max_step: f64,
    pub scale: Scale,
    /// The mean squared gradient before any tree.
    pub first_square: f64,
    pub output: usize,
    pub copy: u32,
    /// The source of the tree's random choices.
    pub key: u64,
}

impl TreeInputs<'_> {
    /// Puts the rows that this tree is grown on in the root.
    fn start_order(&self, chunk: usize, shape: OrderShape, slot: &mut [u32]) -> Result<()> {
        if self.params.row_fraction == 1.0 {
            return self.rows.start_order(chunk, shape, slot);
        }
        let (extent, targets) = (self.rows.data.chunks()[chunk], self.rows.data.targets(chunk)?);
        let (key, counts) = (hash::stream(self.key, "rows"), targets.counts());
        let keep = |row: usize| {
            let lot = hash::unit(hash::keyed(key, extent.first_row + row as u64));
            (lot < self.params.row_fraction) & counts.is_none_or(|counts| counts[row] > 0)
        };
        shape.start(slot, extent.rows, Some(keep));
        Ok(())
    }

    fn is_open_to(&self, feature: usize) -> bool {
        [OpenTo::All, OpenTo::Output(self.output)].contains(&self.features[feature].open_to)
    }

    /// For each feature, whether this tree has drawn it, unless it takes them all.
    fn draw_features(&self) -> Option<Vec<bool>> {
        let share = Some(self.params.feature_fraction).filter(|share| *share < 1.0)?;
        let key = hash::stream(self.key, "features");
        let open = (0..self.features.len()).filter(|feature| self.is_open_to(*feature));
        let mut lots: Vec<_> =
            open.map(|feature| (hash::keyed(key, feature as u64), feature)).collect();
        let count = (lots.len() as f64 * share).ceil() as usize;
        if count < lots.len() {
            lots.select_nth_unstable(count);
        }
        let mut drawn = vec![false; self.features.len()];
        lots[..count].iter().for_each(|(_, feature)| drawn[*feature] = true);
        Some(drawn)
    }

    /// The sparse features that this tree may use.
    fn sparse_columns(&self, searched: &Searched, drawn: Option<&[bool]>) -> SparseColumns {
        let (mut features, layout) = (searched.sparse.clone(), &self.rows.data.layout);
        features.retain(|feature| drawn.is_none_or(|drawn| drawn[feature.index]));
        let columns = features.iter().map(|feature| layout.features[feature.index][0]).collect();
        SparseColumns { features, columns }
    }

    /// The dense features that this tree may use, in blocks of at most `width` columns.
    fn blocks(&self, searched: &Searched, drawn: Option<&[bool]>, width: usize) -> Vec<Block> {
        let mut usable = searched.dense.clone();
        usable.retain(|feature| {
            self.is_open_to(*feature) && drawn.is_none_or(|drawn| drawn[*feature])
        });
        let column = |feature: &usize| self.rows.data.layout.column(*feature, self.copy);
        usable.sort_unstable_by_key(|feature| (column(feature), *feature));
        let mut blocks: Vec<Block> = Vec::new();
        for (index, features) in usable.chunk_by(|a, b| column(a) == column(b)).enumerate() {
            if index % width == 0 {
                blocks.push(Block { features: Vec::new(), columns: Vec::new(), starts: vec![0] });
            }
            let (block, position) = (&mut blocks[index / width], index % width);
            block.features.extend(features.iter().map(|feature| (*feature, position)));
            block.columns.push(column(&features[0]));
            block.starts.push(block.starts[position] + self.features[features[0]].cells());
        }
        blocks
    }
}

/// A tree whose leaves have not yet been added to the scores.
pub(crate) struct Grown {
    pub tree: BinTree,
    /// Whether the workspace's order has every row, at a node of this tree.
    pub rows_follow: bool,
}

/// The histogram memory and thread buffers, kept from tree to tree.
pub(crate) struct Grower {
    plan: Plan,
    searched: Searched,
    teams: Vec<Vec<Lane>>,
    /// One for each thread, if any column is sparse.
    sparse_lanes: Vec<SparseLane>,
    parents: Parents,
    _memory: Reservation,
}

impl Grower {
    /// Takes about `allowance` bytes, or more if the smallest plan needs them.
    pub fn new(extent: &Extent, searched: Searched, allowance: u64, job: &Job) -> Result<Self> {
        let plan = Plan::new(extent, allowance / 3 * 2).agreed(extent, job.ranks())?;
        let cells = extent.sparse_cells(allowance.saturating_sub(plan.bytes(extent)) / 2);
        let wider = extent.sparse_bytes(cells) - extent.sparse_bytes(SparseLane::LEAST_CELLS);
        let building = plan.bytes(extent) + wider;
        let sparse_lanes = if extent.has_sparse { extent.threads } else { 0 };
        Ok(Self {
            _memory: job.budget().reserve(building, "the histograms")?,
            teams: (0..plan.teams)
                .map(|_| (0..plan.lanes).map(|_| Lane::default()).collect())
                .collect(),
            sparse_lanes: (0..sparse_lanes).map(|_| SparseLane::new(cells)).collect(),
            searched,
            parents: Parents::new(extent, &plan, allowance.saturating_sub(building), job)?,
            plan,
        })
    }

    pub fn has_sparse(&self) -> bool {
        !self.sparse_lanes.is_empty()
    }

    /// Gives `state` a copy by row of the sparse entries of `rows`, if there is room for one.
    pub fn copy_entries(&self, rows: &ScoredRows, state: &mut Workspace, job: &Job) -> Result<()> {
        state.by_row = ByRow::new(&self.searched.sparse, &rows.data.layout, job)?;
        Ok(())
    }

    pub fn grow(&mut self, inputs: &TreeInputs<'_>, state: &Workspace, job: &Job) -> Result<Grown> {
        let (drawn, mut sparse) = (inputs.draw_features(), None);
        let (drawn, searched) = (drawn.as_deref(), &self.searched);
        let blocks = inputs.blocks(searched, drawn, self.plan.width);
        let parents = &self.parents;
        let (mut draft, mut families, mut first_node) = (Draft::new(inputs), Vec::new(), 0);
        for depth in 1..=inputs.params.depth {
            let level = Level {
                inputs,
                state,
                draft: &draft,
                blocks: &blocks,
                parents,
                families: &families,
                keeps_histograms: depth < inputs.params.depth,
                findings: (first_node..draft.tree.nodes.len()).map(|_| Mutex::default()).collect(),
                first_node,
                job,
            };
            level.search(&self.plan, &mut self.teams)?;
            if let Some(by_row) = &state.by_row {
                level.search_by_row(by_row, drawn)?;
            } else if let Some(marks) = &state.marks {
                let sparse = sparse.get_or_insert_with(|| inputs.sparse_columns(searched, drawn));
                level.search_sparse(sparse, marks, &mut self.sparse_lanes)?;
            }
            let findings = level
                .findings
                .into_iter()
                .map(|found| found.into_inner().unwrap_or_else(PoisonError::into_inner));
            let next_first = draft.tree.nodes.len();
            families = draft.split_level(first_node, findings);
            first_node = next_first;
            parents.retain(&families);
            if families.is_empty() {
                break;
            }
        }
        parents.retain(&[]);
        let (tree, fitted, renumbered) = draft.finish();
        let mut grown =
            Grown { tree, rows_follow: !renumbered && inputs.params.row_fraction == 1.0 };
        shrink::set_values(&mut grown, &fitted, inputs, state, job)?;
        Ok(grown)
    }
}
