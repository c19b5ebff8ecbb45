//! Adds packed gradients into histograms, a few columns at a time.

use std::ops::Range;

use super::{prefetch, vectorised};

/// Row numbers within a chunk, checked once so that the kernel need not.
#[derive(Debug, Clone, Copy)]
pub struct Rows<'a> {
    rows: &'a [u16],
    /// Above every row.
    limit: usize,
}

impl<'a> Rows<'a> {
    /// Notes the highest of `rows`.
    pub fn new(rows: &'a [u16]) -> Self {
        let highest = vectorised(
            #[inline(always)]
            || rows.iter().fold(0, |highest, row| highest.max(*row)),
        );
        Self { rows, limit: if rows.is_empty() { 0 } else { usize::from(highest) + 1 } }
    }

    /// Some of the rows.
    pub fn slice(self, range: Range<usize>) -> Self {
        Self { rows: &self.rows[range], limit: self.limit }
    }
}

/// Memory to prefetch, a few bytes for each row added.
#[derive(Debug, Clone, Copy)]
pub struct Upcoming {
    start: *const u8,
    bytes_per_row: usize,
}

impl Upcoming {
    /// Nothing worth fetching.
    pub const NONE: Self = Self { start: &0u8, bytes_per_row: 0 };

    /// `columns`, spread over `rows` rows. Neighbours in the store lie side by side, so this
    /// sweeps on from the first; where they do not, the hint is merely wasted.
    pub fn over(columns: &[&[u8]], rows: usize) -> Self {
        let Some(first) = columns.first() else { return Self::NONE };
        let bytes_per_row = (first.len() * columns.len()).div_ceil(rows.max(1));
        Self { start: first.as_ptr(), bytes_per_row }
    }

    /// What is left after `rows` rows.
    pub fn after(self, rows: usize) -> Self {
        Self { start: self.start.wrapping_add(rows * self.bytes_per_row), ..self }
    }
}

/// For each row and each of up to four `columns`, adds the row's `packed` value to the counter
/// of its bin. Meanwhile it prefetches `upcoming`, which hides most of the wait for memory.
pub fn accumulate(
    columns: &[&[u8]],
    rows: Rows<'_>,
    packed: &[u64],
    counters: &mut [[u64; 256]],
    upcoming: Upcoming,
) {
    match columns.len() {
        1 => accumulate_fixed::<1>(columns, rows, packed, counters, upcoming),
        2 => accumulate_fixed::<2>(columns, rows, packed, counters, upcoming),
        3 => accumulate_fixed::<3>(columns, rows, packed, counters, upcoming),
        _ => accumulate_fixed::<4>(columns, rows, packed, counters, upcoming),
    }
}

#[inline(never)]
fn accumulate_fixed<const WIDTH: usize>(
    columns: &[&[u8]],
    rows: Rows<'_>,
    packed: &[u64],
    counters: &mut [[u64; 256]],
    upcoming: Upcoming,
) {
    assert!(columns.len() == WIDTH && columns.iter().all(|column| column.len() >= rows.limit));

    let columns: [&[u8]; WIDTH] = std::array::from_fn(|index| columns[index]);
    let counters = &mut counters[..WIDTH];
    // SAFETY: every row is below `rows.limit`, and no column is shorter than that.
    let bins =
        |row: usize| columns.map(|column| usize::from(unsafe { *column.get_unchecked(row) }));
    add_rows(bins, rows, packed, counters, upcoming);
}

/// Puts the four bins of each row side by side, so that one load fetches them all.
pub fn interleave(columns: [&[u8]; 4], quads: &mut [[u8; 4]]) {
    let [a, b, c, d] = columns;
    vectorised(
        #[inline(always)]
        || {
            for ((((quad, a), b), c), d) in quads.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                *quad = [*a, *b, *c, *d];
            }
        },
    );
}

/// As [`accumulate`], for four columns that have been through [`interleave`].
#[inline(never)]
pub fn accumulate_quads(
    quads: &[[u8; 4]],
    rows: Rows<'_>,
    packed: &[u64],
    counters: &mut [[u64; 256]],
    upcoming: Upcoming,
) {
    assert!(quads.len() >= rows.limit);
    let bins = |row: usize| {
        // SAFETY: every row is below `rows.limit`, and `quads` is not shorter than that.
        let word = u32::from_le_bytes(unsafe { *quads.get_unchecked(row) });
        [0, 8, 16, 24].map(|shift| (word >> shift & 0xff) as usize)
    };
    add_rows(bins, rows, packed, &mut counters[..4], upcoming);
}

#[inline(always)]
fn add_rows<const WIDTH: usize>(
    bins: impl Fn(usize) -> [usize; WIDTH],
    rows: Rows<'_>,
    packed: &[u64],
    counters: &mut [[u64; 256]],
    upcoming: Upcoming,
) {
    assert_eq!(rows.rows.len(), packed.len());
    let mut add = |row: u16, value: u64| {
        for (counters, bin) in counters.iter_mut().zip(bins(usize::from(row))) {
            counters[bin] = counters[bin].wrapping_add(value);
        }
    };
    let ((row_pairs, last_row), (value_pairs, last_value)) =
        (rows.rows.as_chunks::<2>(), packed.as_chunks::<2>());
    let (mut ahead, step) = (upcoming.start, 2 * upcoming.bytes_per_row);
    for (rows, values) in row_pairs.iter().zip(value_pairs) {
        prefetch(ahead);
        ahead = ahead.wrapping_add(step);
        add(rows[0], values[0]);
        add(rows[1], values[1]);
    }
    if let ([row], [value]) = (last_row, last_value) {
        add(*row, *value);
    }
}

#[cfg(test)]
mod tests {
    use outgrow_runtime::hash::keyed;

    use super::*;

    #[test]
    fn matches_the_plain_loop() {
        for (width, count) in [(1, 0), (1, 7), (2, 1), (3, 64), (4, 301)] {
            let columns: Vec<Vec<u8>> =
                (0..width).map(|key| (0..500).map(|row| keyed(key, row) as u8).collect()).collect();
            let rows: Vec<u16> = (0..count).map(|index| (keyed(9, index) % 500) as u16).collect();
            let packed: Vec<u64> = (0..count).map(|index| keyed(10, index)).collect();
            let mut plain = vec![[0u64; 256]; columns.len()];
            for (counters, column) in plain.iter_mut().zip(&columns) {
                for (row, value) in rows.iter().zip(&packed) {
                    let counter = &mut counters[column[*row as usize] as usize];
                    *counter = counter.wrapping_add(*value);
                }
            }
            let mut fast = vec![[0; 256]; columns.len()];
            let columns: Vec<&[u8]> = columns.iter().map(Vec::as_slice).collect();
            accumulate(&columns, Rows::new(&rows), &packed, &mut fast, Upcoming::NONE);
            assert_eq!(fast, plain);
            if let Ok(columns) = columns[..].try_into() {
                let (mut quads, mut fast) = ([[0; 4]; 500], [[0; 256]; 4]);
                interleave(columns, &mut quads);
                accumulate_quads(&quads, Rows::new(&rows), &packed, &mut fast, Upcoming::NONE);
                assert_eq!(fast[..], plain);
            }
        }
    }
}
