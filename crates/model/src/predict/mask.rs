//! A set of the rows of one block, as bits.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use bytemuck::{Pod, Zeroable};

use super::BLOCK_ROWS;

const BYTES: usize = BLOCK_ROWS / 8;
const WORDS: usize = BYTES / 8;

/// Row `r` is bit `r / BYTES` of byte `r % BYTES`, so that [`transpose`] leaves the rows in order.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Mask([u64; WORDS]);

impl Mask {
    pub const EMPTY: Self = Self([0; WORDS]);

    #[inline(always)]
    pub fn insert(&mut self, row: usize) {
        bytemuck::bytes_of_mut(self)[row % BYTES] |= 1 << (row / BYTES);
    }

    #[inline(always)]
    pub fn bytes(masks: &[Mask; 8]) -> &[u8] {
        bytemuck::cast_slice(masks)
    }
}

macro_rules! word_by_word {
    ($trait:ident, $method:ident) => {
        impl $trait for Mask {
            type Output = Self;

            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                for word in 0..WORDS {
                    self.0[word] = self.0[word].$method(other.0[word]);
                }
                self
            }
        }
    };
}

word_by_word!(BitAnd, bitand);
word_by_word!(BitOr, bitor);
word_by_word!(BitXor, bitxor);

impl Not for Mask {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        self ^ Self([u64::MAX; WORDS])
    }
}

/// Turns eight masks into a byte for each row, whose bit `b` says whether mask `b` held the row.
#[inline(always)]
pub fn transpose(masks: &mut [Mask; 8]) {
    swap_bits::<1>(masks, 0x5555_5555_5555_5555);
    swap_bits::<2>(masks, 0x3333_3333_3333_3333);
    swap_bits::<4>(masks, 0x0f0f_0f0f_0f0f_0f0f);
}

/// Exchanges the two off-diagonal squares of side `SIDE` in each square twice as large.
#[inline(always)]
fn swap_bits<const SIDE: usize>(masks: &mut [Mask; 8], low_bits: u64) {
    for first in 0..8 {
        if first & SIDE == 0 {
            let (mut upper, mut lower) = (masks[first], masks[first + SIDE]);
            for word in 0..WORDS {
                let differing = ((upper.0[word] >> SIDE) ^ lower.0[word]) & low_bits;
                upper.0[word] ^= differing << SIDE;
                lower.0[word] ^= differing;
            }
            (masks[first], masks[first + SIDE]) = (upper, lower);
        }
    }
}
