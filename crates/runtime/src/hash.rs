//! Randomness as a function of its inputs, so that no result depends on the order of work.
//!
//! Stores and models depend on these exact values: do not change them.

/// Scrambles 64 bits (the SplitMix64 finaliser).
#[inline]
pub fn mix(value: u64) -> u64 {
    let mut bits = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// Random bits for `value` in the stream `key`. Keys should themselves be hashes.
#[inline]
pub fn keyed(key: u64, value: u64) -> u64 {
    mix(key ^ value.wrapping_mul(0xd1b5_4a32_d192_ed03))
}

/// The key of the stream that `seed` gives for one named purpose.
pub fn stream(seed: u64, purpose: &str) -> u64 {
    keyed(bytes(purpose.as_bytes()), seed)
}

/// A hash of `data` that is the same on every machine.
pub fn bytes(data: &[u8]) -> u64 {
    data.chunks(8).fold(mix(data.len() as u64), |state, piece| {
        let mut word = [0; 8];
        word[..piece.len()].copy_from_slice(piece);
        mix(state ^ u64::from_le_bytes(word))
    })
}

/// Random bits as a number in `[0, 1)`.
#[inline]
pub fn unit(bits: u64) -> f64 {
    (bits >> 11) as i64 as f64 / (1u64 << 53) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_published_splitmix64_sequence() {
        assert_eq!(mix(0), 0xe220_a839_7b1d_cdaf);
    }

    #[test]
    fn consecutive_rows_are_spread_evenly() {
        let key = stream(0, "test");
        let below = (0..100_000).filter(|row| unit(keyed(key, *row)) < 0.25).count();
        assert!((24_500..25_500).contains(&below), "{below}");
    }
}
