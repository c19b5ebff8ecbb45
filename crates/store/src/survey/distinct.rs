//! The distinct values of a column: all of them while they are few, and otherwise those with the
//! smallest hashes. The result does not depend on the order in which they come.

/// The bits of a NaN, which is never stored.
const EMPTY: u64 = u64::MAX;

#[derive(Debug, Clone)]
pub(crate) struct Distinct {
    limit: usize,
    /// An open-addressed set of bit patterns.
    slots: Vec<u64>,
    stored: usize,
    /// No hash above this is among the `limit` smallest.
    ceiling: u64,
}

/// One to one, so that no two values tie.
#[inline(always)]
fn rank(bits: u64) -> u64 {
    (bits ^ (bits >> 29) ^ 0x2545_f491_4f6c_dd1d).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Distinct {
    /// Keeps at most `limit` values, a power of two.
    pub fn new(limit: usize) -> Self {
        Self { limit, slots: vec![EMPTY; 2 * limit], stored: 0, ceiling: u64::MAX }
    }

    pub fn heap_bytes(limit: usize) -> u64 {
        16 * limit as u64
    }

    #[inline]
    pub fn extend(&mut self, values: impl Iterator<Item = f64>) {
        let mut ceiling = self.ceiling;
        for value in values {
            let bits = (value + 0.0).to_bits();
            let rank = rank(bits);
            if (rank <= ceiling) & !value.is_nan() && self.slots[self.home(rank)] != bits {
                self.insert(bits);
                ceiling = self.ceiling;
            }
        }
    }

    #[inline(always)]
    fn home(&self, rank: u64) -> usize {
        // The top bits of a kept rank are zero, so they cannot choose the slot.
        ((rank ^ (rank >> 32)).wrapping_mul(0xd1b5_4a32_d192_ed03) >> 40) as usize
            & (self.slots.len() - 1)
    }

    fn insert(&mut self, bits: u64) {
        let mut slot = self.home(rank(bits));
        while self.slots[slot] != EMPTY {
            if self.slots[slot] == bits {
                return;
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        self.slots[slot] = bits;
        self.stored += 1;
        if self.stored > self.limit + self.limit / 2 {
            let kept = self.smallest();
            self.ceiling = kept.iter().map(|bits| rank(*bits)).max().unwrap_or(0);
            self.slots.fill(EMPTY);
            self.stored = 0;
            kept.into_iter().for_each(|bits| self.insert(bits));
        }
    }

    fn smallest(&self) -> Vec<u64> {
        let mut kept: Vec<u64> = self.slots.iter().copied().filter(|bits| *bits != EMPTY).collect();
        if kept.len() > self.limit {
            kept.select_nth_unstable_by_key(self.limit, |bits| rank(*bits));
            kept.truncate(self.limit);
        }
        kept
    }

    /// The number of distinct values, unless there are more than the limit.
    pub fn count(&self) -> Option<usize> {
        (self.ceiling == u64::MAX && self.stored <= self.limit).then_some(self.stored)
    }

    /// The kept values, rising.
    pub fn values(&self) -> Vec<f64> {
        let mut values: Vec<f64> = self.smallest().into_iter().map(f64::from_bits).collect();
        values.sort_unstable_by(f64::total_cmp);
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl Iterator<Item = f64>) -> Distinct {
        let mut distinct = Distinct::new(64);
        distinct.extend(values);
        distinct
    }

    #[test]
    fn is_exact_up_to_its_limit() {
        assert_eq!(of([2.0, -0.0, f64::NAN, 0.0, 2.0].into_iter()).values(), [0.0, 2.0]);
        assert_eq!(of((0..64).map(f64::from)).count(), Some(64));
        assert_eq!(of((0..65).map(f64::from)).count(), None);
    }

    #[test]
    fn the_sample_is_spread_and_ignores_order() {
        let values = of((0..10_000).map(f64::from)).values();
        assert_eq!(values, of((0..10_000).rev().map(f64::from)).values());
        assert!((20..44).contains(&values.partition_point(|value| *value < 5000.0)));
    }
}
