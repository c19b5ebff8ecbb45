//! What the survey learns of a numeric column: its range, its distinct values and a row sample.

use outgrow_runtime::{Result, hash};

use super::distinct::Distinct;
use super::tape::{Spill, Tape};
use crate::cuts::Tally;
use crate::disk::Summary;

/// The sample holds between half this many rows and about this many.
const SAMPLE_ROWS: u64 = 200_000;
/// Set in the tag of a sampled value that needs eight bytes. The other bits are its level.
const WIDE: u8 = 0x80;

/// A sampled row: its place in the batch, and the last level at which it stays in the sample.
pub(crate) type Pick = (u32, u8);

/// How many times the sample of `rows` rows has been halved.
pub(crate) fn sample_level(rows: u64) -> u8 {
    (0..64).find(|level| rows >> level <= SAMPLE_ROWS).unwrap_or(63)
}

/// The rows of a batch that are in the sample at `level`.
pub(crate) fn pick_rows(first_row: u64, rows: usize, level: u8) -> Vec<Pick> {
    let key = hash::stream(0, "cuts");
    let pick = |row: u32| (row, hash::keyed(key, first_row + u64::from(row)).leading_zeros() as u8);
    (0..rows as u32).map(pick).filter(|(_, own)| *own >= level).collect()
}

pub(crate) trait Float: Copy + PartialOrd + Into<f64> {
    const INFINITY: Self;
    const NEG_INFINITY: Self;
}

impl Float for f32 {
    const INFINITY: Self = Self::INFINITY;
    const NEG_INFINITY: Self = Self::NEG_INFINITY;
}

impl Float for f64 {
    const INFINITY: Self = Self::INFINITY;
    const NEG_INFINITY: Self = Self::NEG_INFINITY;
}

pub(crate) struct NumberSurvey {
    missing: u64,
    range: [f64; 2],
    distinct: Distinct,
    sample: Tape,
    /// The sampled zeros of each level. They are only counted, which keeps sparse columns small.
    zeros: Vec<u32>,
}

impl NumberSurvey {
    /// The memory that [`tally`](Self::tally) and the choice of cuts take for a table of `rows`.
    pub fn tally_bytes(rows: u64) -> u64 {
        (rows.min(SAMPLE_ROWS * 21 / 20) + 4096) * 40
    }

    pub fn new(distinct_limit: usize, page: usize) -> Self {
        Self {
            missing: 0,
            range: [f64::INFINITY, f64::NEG_INFINITY],
            distinct: Distinct::new(distinct_limit),
            sample: Tape::new(page),
            zeros: Vec::new(),
        }
    }

    pub fn add<T: Float>(&mut self, values: &[T], picks: &[Pick], spill: &Spill) -> Result<()> {
        let (low, high, missing) = extremes(values);
        self.missing += missing;
        self.range = [self.range[0].min(low + 0.0), self.range[1].max(high + 0.0)];
        self.distinct.extend(values.iter().map(|value| (*value).into()));
        for &(row, level) in picks {
            let value: f64 = values[row as usize].into();
            if value == 0.0 {
                if self.zeros.len() <= usize::from(level) {
                    self.zeros.resize(usize::from(level) + 1, 0);
                }
                self.zeros[usize::from(level)] += 1;
            } else if f64::from(value as f32) == value {
                let [a, b, c, d] = (value as f32).to_le_bytes();
                self.sample.push(&[level, a, b, c, d], spill)?;
            } else if !value.is_nan() {
                let mut entry = [level | WIDE; 9];
                entry[1..].copy_from_slice(&value.to_le_bytes());
                self.sample.push(&entry, spill)?;
            }
        }
        Ok(())
    }

    pub fn summary(&self) -> Summary {
        Summary {
            missing: self.missing,
            range: (self.range[0] <= self.range[1]).then_some(self.range),
            distinct: self.distinct.count().map(|count| count as u64),
        }
    }

    /// The sample at `level`, and once each the extremes and the kept distinct values it lacks.
    pub fn tally(&self, level: u8, spill: &Spill) -> Result<Tally> {
        let (mut narrow, mut wide) = (Vec::new(), Vec::new());
        let mut reader = self.sample.reader(spill);
        while !reader.is_done() {
            let [tag] = reader.array()?;
            if tag & WIDE == 0 {
                let bits = u32::from_le_bytes(reader.array()?);
                narrow.extend((tag >= level).then_some(bits));
            } else {
                let value = f64::from_le_bytes(reader.array()?);
                wide.extend((tag & !WIDE >= level).then_some(value));
            }
        }
        sort_float_bits(&mut narrow);
        let sampled = narrow.into_iter().map(|bits| f64::from(f32::from_bits(bits)));
        wide.sort_unstable_by(f64::total_cmp);
        let mut tally = Tally::with_capacity(sampled.len() + wide.len() + 1024);

        let zeros: u64 = self.zeros.iter().skip(level.into()).map(|count| u64::from(*count)).sum();
        let mut known = self.distinct.values();
        known.extend(self.summary().range.into_iter().flatten().chain((zeros > 0).then_some(0.0)));
        known.sort_unstable_by(f64::total_cmp);
        known.dedup();
        let mut known = known.into_iter().peekable();
        let weight = |value: f64| if value == 0.0 { zeros.max(1) } else { 1 };
        for value in merge_sorted(sampled, wide.into_iter()) {
            while let Some(other) = known.next_if(|other| *other <= value) {
                if other < value {
                    tally.push(other, weight(other));
                }
            }
            tally.push(value, 1);
        }
        known.for_each(|other| tally.push(other, weight(other)));
        Ok(tally)
    }
}

/// The lowest value, the highest, and the number of NaNs.
fn extremes<T: Float>(values: &[T]) -> (f64, f64, u64) {
    const LANES: usize = 8;
    let (mut low, mut high) = ([T::INFINITY; LANES], [T::NEG_INFINITY; LANES]);
    let mut see = |lane: usize, value: T| {
        low[lane] = if value < low[lane] { value } else { low[lane] };
        high[lane] = if value > high[lane] { value } else { high[lane] };
    };
    let (blocks, rest) = values.as_chunks::<LANES>();
    for block in blocks {
        (0..LANES).for_each(|lane| see(lane, block[lane]));
    }
    rest.iter().for_each(|value| see(0, *value));
    let missing: u32 = values.iter().map(|value| u32::from((*value).into().is_nan())).sum();
    let low = low.into_iter().fold(f64::INFINITY, |low, value| low.min(value.into()));
    let high = high.into_iter().fold(f64::NEG_INFINITY, |high, value| high.max(value.into()));
    (low, high, missing.into())
}

/// Sorts the bits of `f32` values by value, a byte at a time. Wide tables spend their time here.
fn sort_float_bits(values: &mut Vec<u32>) {
    let key = |bits: u32| (bits ^ ((bits as i32 >> 31) as u32 | 1 << 31)).to_le_bytes();
    let mut counts = [[0u32; 256]; 4];
    for bits in values.iter() {
        counts.iter_mut().zip(key(*bits)).for_each(|(counts, byte)| counts[byte as usize] += 1);
    }
    let mut moved = vec![0; values.len()];
    for (digit, places) in counts.iter_mut().enumerate() {
        if places.contains(&(values.len() as u32)) {
            continue;
        }
        places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
        for bits in values.iter() {
            let place = &mut places[(u32::from_le_bytes(key(*bits)) >> (8 * digit)) as u8 as usize];
            moved[*place as usize] = *bits;
            *place += 1;
        }
        std::mem::swap(values, &mut moved);
    }
}

fn merge_sorted(
    first: impl Iterator<Item = f64>,
    second: impl Iterator<Item = f64>,
) -> impl Iterator<Item = f64> {
    let (mut first, mut second) = (first.peekable(), second.peekable());
    std::iter::from_fn(move || match second.peek() {
        Some(other) => first.next_if(|value| value < other).or_else(|| second.next()),
        None => first.next(),
    })
}

#[cfg(test)]
mod tests {
    use outgrow_runtime::{Job, MIB};

    use super::*;
    use crate::choose_cuts;

    #[test]
    fn a_small_column_is_cut_as_if_it_were_sorted_whole() {
        let value = |row: u64| match (hash::unit(hash::mix(row)) - 0.4, row % 5) {
            (_, 0) => 0.0,
            (_, 1) => f64::NAN,
            (value, 2) => value,
            (value, _) => f64::from(value as f32),
        };
        let mut values: Vec<f64> = (0..5000).map(value).collect();
        let spill = Spill::new(&Job::sized(64 * MIB, 1).unwrap());
        let mut survey = NumberSurvey::new(64, 100);
        survey.add(&values, &pick_rows(0, values.len(), 0), &spill).unwrap();
        values.sort_by(f64::total_cmp);
        assert_eq!(survey.tally(0, &spill).unwrap().cuts(255), choose_cuts(&values, 255));
        assert_eq!(survey.summary().missing, 1000);
        assert_eq!(survey.summary().range, Some([values[0], values[3999]]));
    }
}
