//! A random order of any number of things, in no memory.

use outgrow_runtime::hash;

/// A permutation of `0..length` that depends only on its key.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shuffle {
    length: u64,
    bits: u32,
    keys: [u64; 4],
}

impl Shuffle {
    pub fn new(key: u64, length: u64) -> Self {
        // Too few bits cannot be mixed well, so short orders are cut from a longer one.
        let bits = (u64::BITS - length.saturating_sub(1).leading_zeros()).max(6);
        Self { length, bits, keys: [0, 1, 2, 3].map(|round| hash::keyed(key, round)) }
    }

    /// The new place of `index`, which is below the length. Each step is a bijection on numbers
    /// of `bits` bits, so repeating them until the result is in range is one too.
    #[inline]
    pub fn place(&self, mut index: u64) -> u64 {
        debug_assert!(index < self.length);
        let mask = u64::MAX >> (u64::BITS - self.bits);
        loop {
            for key in self.keys {
                index = index.wrapping_add(key).wrapping_mul(key.rotate_left(32) | 1) & mask;
                index ^= index >> (self.bits / 2);
            }
            if index < self.length {
                return index;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_place_is_taken_once() {
        for length in [1, 2, 3, 63, 64, 65, 1000, 4097] {
            let shuffle = Shuffle::new(hash::mix(length), length);
            let mut places: Vec<u64> = (0..length).map(|index| shuffle.place(index)).collect();
            places.sort_unstable();
            assert!(places.into_iter().eq(0..length), "{length}");
        }
    }

    #[test]
    fn neither_runs_nor_periods_of_the_input_survive() {
        for key in (0..20).map(hash::mix) {
            let shuffle = Shuffle::new(key, 80_000);
            let (mut by_run, mut by_period) = ([0; 8], [0; 8]);
            for index in (0..80_000).filter(|index| shuffle.place(*index) < 20_000) {
                by_run[index as usize / 10_000] += 1;
                by_period[index as usize % 8] += 1;
            }
            // The standard deviation of each count is about 40.
            let is_even = |counts: [i32; 8]| counts.iter().all(|count| (count - 2500).abs() < 200);
            assert!(is_even(by_run) && is_even(by_period), "{by_run:?} {by_period:?}");
        }
    }
}
