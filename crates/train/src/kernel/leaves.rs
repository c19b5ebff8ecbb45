//! Finds the leaves of 32 rows to an instruction, a level at a time, from columns read in order.
//!
//! Each row has its node's place in the level. Byte shuffles look up what that node reads and its
//! threshold, and every column that the level uses is blended in for the rows that want it.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

use crate::bin_tree::{BinSet, BinTree};

/// The rows that go down the tree together.
const BLOCK: usize = 128;
/// A place in the last level must fit a byte.
const MOST_LEVELS: usize = 8;

/// A column, or else 0 for its bins in a set and 255 for the others.
type Source = (usize, Option<BinSet>);

/// A byte for each node of a level, in pieces that each hold the change from the piece before.
type Table = Vec<[u8; 16]>;

struct Level {
    sources: Vec<Source>,
    /// Twice the index of each node's source, plus the first value that goes left, which is 0 or 1.
    choices: Table,
    /// How many more values go left, with the top bit flipped for a signed comparison.
    spans: Table,
}

/// A tree filled out to a perfect one, in which the rows of an early leaf keep going left.
pub(crate) struct LeafFinder {
    levels: Vec<Level>,
    /// The value of each leaf.
    pub values: [f32; 256],
}

impl LeafFinder {
    /// `None` if the tree is too deep or the processor too old. `column` gives each feature's
    /// place among the columns that [`find`](Self::find) will get.
    pub fn new(tree: &BinTree, column: impl Fn(usize) -> usize) -> Option<Self> {
        let (mut levels, mut nodes) = (Vec::new(), vec![&tree.nodes[0]]);
        while nodes.iter().any(|node| !node.is_leaf()) {
            if levels.len() == MOST_LEVELS {
                return None;
            }
            let (mut sources, mut choices, mut spans) = (Vec::new(), Vec::new(), Vec::new());
            for node in &nodes {
                let (mut choice, mut span) = (0, u8::MAX);
                if !node.is_leaf() {
                    let range = as_range(node.left_bins);
                    let set = range.is_none().then_some(node.left_bins);
                    let source = (column(node.feature as usize), set);
                    let known = sources.iter().position(|other| *other == source);
                    let index = known.unwrap_or(sources.len());
                    sources.extend(known.is_none().then_some(source));
                    let (first, last) = range.unwrap_or((0, 0));
                    (choice, span) = (2 * index as u8 + first, last - first);
                }
                choices.push(choice);
                spans.push(span ^ 128);
            }
            levels.push(Level { sources, choices: table(&choices), spans: table(&spans) });
            let children = nodes.iter().flat_map(|node| match node.left as usize {
                0 => [*node; 2],
                left => [&tree.nodes[left], &tree.nodes[left + 1]],
            });
            nodes = children.collect();
        }
        let values = std::array::from_fn(|leaf| nodes.get(leaf).map_or(0.0, |node| node.value));
        super::dispatch::has_avx2().then_some(Self { levels, values })
    }

    /// Whether [`find`](Self::find) takes this many rows.
    pub fn takes(rows: usize) -> bool {
        rows >= BLOCK
    }

    /// Sets each row's leaf.
    pub fn find(&self, columns: &[&[u8]], leaves: &mut [u8]) {
        assert!(Self::takes(leaves.len()));
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a finder is only made on a processor that has AVX2.
        unsafe {
            avx2::find(&self.levels, columns, leaves);
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = columns;
    }
}

/// The first and last bin of a set that is a threshold's: one run that starts at 0 or 1.
fn as_range(set: BinSet) -> Option<(u8, u8)> {
    let (first, last) = (set.bins().next()?, set.bins().next_back()?);
    (first <= 1 && set == (first..=last).collect()).then_some((first, last))
}

fn table(bytes: &[u8]) -> Table {
    let at = |index: usize| bytes.get(index).copied().unwrap_or(0);
    let piece = |start: usize| {
        std::array::from_fn(|index| at(start + index) ^ at((start + index).wrapping_sub(16)))
    };
    (0..bytes.len()).step_by(16).map(piece).collect()
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::{BLOCK, BinSet, Level};

    const VECTORS: usize = BLOCK / 32;
    type Block = [__m256i; VECTORS];

    #[target_feature(enable = "avx2")]
    pub(super) fn find(levels: &[Level], columns: &[&[u8]], leaves: &mut [u8]) {
        let (zero, one) = (_mm256_setzero_si256(), _mm256_set1_epi8(1));
        for start in (0..leaves.len()).step_by(BLOCK) {
            // The last block overlaps the one before, so that it is whole.
            let start = start.min(leaves.len() - BLOCK);
            for column in columns {
                let ahead = column.as_ptr().wrapping_add(start + 4 * BLOCK);
                _mm_prefetch::<_MM_HINT_T0>(ahead.cast());
                _mm_prefetch::<_MM_HINT_T0>(ahead.wrapping_add(64).cast());
            }
            let mut places = [zero; VECTORS];
            for level in levels {
                let choices = look_up(&level.choices, places);
                let (mut wanted, mut values) = ([zero; VECTORS], [zero; VECTORS]);
                for vector in 0..VECTORS {
                    wanted[vector] = _mm256_or_si256(choices[vector], one);
                }
                let mut offered = one;
                for (column, set) in &level.sources {
                    let mut bins: Block =
                        bytemuck::pod_read_unaligned(&columns[*column][start..start + BLOCK]);
                    if let Some(set) = set {
                        bins = outside(set, bins);
                    }
                    for vector in 0..VECTORS {
                        let wants = _mm256_cmpeq_epi8(wanted[vector], offered);
                        values[vector] = _mm256_blendv_epi8(values[vector], bins[vector], wants);
                    }
                    offered = _mm256_add_epi8(offered, _mm256_set1_epi8(2));
                }
                let spans = look_up(&level.spans, places);
                for vector in 0..VECTORS {
                    let first = _mm256_and_si256(choices[vector], one);
                    let above = _mm256_sub_epi8(values[vector], first);
                    let signed = _mm256_xor_si256(above, _mm256_set1_epi8(i8::MIN));
                    let goes_right = _mm256_cmpgt_epi8(signed, spans[vector]);
                    let left = _mm256_add_epi8(places[vector], places[vector]);
                    places[vector] = _mm256_sub_epi8(left, goes_right);
                }
            }
            leaves[start..][..BLOCK].copy_from_slice(&bytemuck::cast::<_, [u8; BLOCK]>(places));
        }
    }

    /// A shuffle gives 0 for a negative index, so each place gets the pieces up to its own.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn look_up(table: &[[u8; 16]], mut places: Block) -> Block {
        let mut found = [_mm256_setzero_si256(); VECTORS];
        for piece in table {
            let piece = _mm256_broadcastsi128_si256(bytemuck::cast(*piece));
            for (found, places) in found.iter_mut().zip(&mut places) {
                *found = _mm256_xor_si256(*found, _mm256_shuffle_epi8(piece, *places));
                *places = _mm256_sub_epi8(*places, _mm256_set1_epi8(16));
            }
        }
        found
    }

    /// All ones for the bins that are not in `set`.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn outside(set: &BinSet, mut block: Block) -> Block {
        let halves: [__m128i; 2] = bytemuck::cast(set.0);
        let low = _mm256_broadcastsi128_si256(halves[0]);
        let high = _mm256_broadcastsi128_si256(halves[1]);
        let bits = _mm256_set1_epi64x(0x8040_2010_0804_0201_u64 as i64);
        let nibble = _mm256_set1_epi8(15);
        for bins in &mut block {
            let place = _mm256_and_si256(_mm256_srli_epi16::<3>(*bins), nibble);
            let (low, high) = (_mm256_shuffle_epi8(low, place), _mm256_shuffle_epi8(high, place));
            let bit = _mm256_shuffle_epi8(bits, _mm256_and_si256(*bins, nibble));
            let member = _mm256_and_si256(_mm256_blendv_epi8(low, high, *bins), bit);
            *bins = _mm256_cmpeq_epi8(member, _mm256_setzero_si256());
        }
        block
    }
}

#[cfg(test)]
mod tests {
    use outgrow_runtime::hash::keyed;

    use super::*;
    use crate::bin_tree::BinNode;

    fn random_tree(key: u64, leaves: usize, depth: usize) -> BinTree {
        let (mut nodes, mut depths) = (vec![BinNode::default()], vec![0]);
        for split in 1..leaves as u64 {
            let random = |purpose: u64| keyed(keyed(key, split), purpose);
            let open: Vec<usize> = (0..nodes.len())
                .filter(|node| nodes[*node].is_leaf() && depths[*node] < depth)
                .collect();
            let left_bins = match random(0) % 3 {
                0 => BinSet([1, 2, 3, 4].map(random)),
                first => (first as u8 - 1..=random(5) as u8).collect(),
            };
            let (feature, left) = (random(6) as u32 % 5, nodes.len() as u32);
            let node = open[random(7) as usize % open.len()];
            depths.extend([depths[node] + 1; 2]);
            nodes[node] = BinNode { feature, left, left_bins, ..BinNode::default() };
            nodes.extend(
                [left, left + 1].map(|n| BinNode { value: n as f32, ..BinNode::default() }),
            );
        }
        BinTree { output: 0, copy: 0, nodes }
    }

    #[test]
    fn finds_the_leaves_of_a_plain_walk() {
        for (key, (leaves, rows)) in
            (0..).zip([(1, 128), (2, 128), (7, 257), (60, 700), (256, 5000)])
        {
            let tree = random_tree(key, leaves, 8);
            let finder = LeafFinder::new(&tree, |feature| feature);
            assert_eq!(finder.is_some(), super::super::dispatch::has_avx2());
            let Some(finder) = finder else { continue };
            let columns = [1, 2, 3, 4, 5]
                .map(|key| (0..rows).map(|row| keyed(key, row) as u8).collect::<Vec<_>>());
            let mut found = vec![0; rows as usize];
            finder.find(&columns.each_ref().map(Vec::as_slice), &mut found);
            for (row, leaf) in found.into_iter().enumerate() {
                let mut node = &tree.nodes[0];
                while !node.is_leaf() {
                    let goes_left = node.left_bins.contains(columns[node.feature as usize][row]);
                    node = &tree.nodes[node.left as usize + usize::from(!goes_left)];
                }
                assert_eq!(finder.values[usize::from(leaf)], node.value);
            }
        }
        assert!(LeafFinder::new(&random_tree(0, 257, 9), |feature| feature).is_none());
    }
}
