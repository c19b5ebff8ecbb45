//! A finished member's scores on the rows of a store.

use outgrow_model::Member;
use outgrow_runtime::{Job, MIB, Result};
use outgrow_store::{Store, View};

use crate::bin_tree::BinTree;
use crate::dataset::{Dataset, Layout};
use crate::rows::ScoredRows;
use crate::{Rows, Task, member, statistics};

/// A thread's window and buffers while it applies trees.
const LANE_BYTES: u64 = 4 * MIB;

/// A score for each row and output, kept in scratch.
pub struct Scores {
    rows: ScoredRows,
    base: Vec<f64>,
}

impl Scores {
    /// Scores every row of `store`, which has the cuts that `member` was trained on.
    pub fn of(member: &Member, task: &Task, store: &Store, job: &Job) -> Result<Self> {
        let nodes: usize = member.trees.iter().map(|tree| tree.nodes.len()).sum();
        let _trees =
            job.budget().reserve(BinTree::bytes(member.trees.len(), nodes), "the trees")?;
        let mut features = Vec::new();
        let trees = member::adopt(member, store, &mut features)?;
        let mut layout = Layout::of(Rows { store, view: &View::all(store) }, task)?;
        statistics::attach(&features, store, &mut layout, job)?;
        let _lanes = job.budget().reserve(LANE_BYTES * job.threads() as u64, "scoring rows")?;
        let rows = ScoredRows::new(Dataset::open(layout, job), task.outputs(), &mut 0, job)?;
        rows.apply(&trees, rows.all_chunks(), job)?;
        Ok(Self { rows, base: member.base_scores.clone() })
    }

    /// The scores of one chunk, with the base and the offset, as `[row][output]`.
    pub fn read(&self, chunk: usize) -> Result<Vec<f64>> {
        let (targets, mut scores) = (self.rows.data.targets(chunk)?, Vec::new());
        self.rows.read(
            chunk,
            0..self.rows.data.chunks()[chunk].rows,
            &self.base,
            targets.offsets(),
            &mut scores,
        )?;
        Ok(scores)
    }
}
