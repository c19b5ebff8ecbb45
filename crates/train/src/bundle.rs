//! Packs features with few bins into shared columns, so that one addition serves them all.
//!
//! A bundle's cell is a number whose digits are its features' bins. A feature's histogram is a sum
//! over the bundle's, in integers, so bundling changes the time and never the model.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use outgrow_runtime::{Job, Result};
use outgrow_store::columns::{ColumnId, ColumnWriter, Encoding};

use crate::bin_tree::BinSet;
use crate::dataset::Layout;
use crate::feature::Feature;
use crate::lanes::spread_new;

/// With fewer rows than this, the larger histograms cost more than the additions saved.
const LEAST_ROWS: u64 = 30_000;
/// Bundles are written if they save at least one column in this many.
const LEAST_SAVING: usize = 12;

/// A feature's place in a bundle.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Digit {
    pub bundle: usize,
    /// What one step of the feature's bin adds to the cell.
    stride: usize,
    /// The bins of the feature, and of the whole bundle.
    bins: usize,
    pub cells: usize,
}

impl Digit {
    /// Adds the value of each cell to that of the feature's bin in it.
    pub fn add_up<T: Copy + AddAssign>(self, cells: &[T], bins: &mut [T]) {
        for round in cells.chunks(self.stride * self.bins) {
            for (bin, cells) in bins.iter_mut().zip(round.chunks(self.stride)) {
                cells.iter().for_each(|cell| *bin += *cell);
            }
        }
    }

    /// The cells in which the feature has one of `bins`.
    pub fn cells_of(self, bins: BinSet) -> BinSet {
        let cells = (0..=u8::MAX).take(self.cells);
        cells
            .filter(|cell| bins.contains((usize::from(*cell) / self.stride % self.bins) as u8))
            .collect()
    }

    /// The inverse of [`cells_of`](Self::cells_of).
    pub fn bins_of(self, cells: BinSet) -> BinSet {
        (0..self.bins)
            .filter(|bin| cells.contains((bin * self.stride) as u8))
            .map(|bin| bin as u8)
            .collect()
    }
}

/// Gives a [`Digit`] to each of `features` that is worth bundling.
pub(crate) fn plan(features: &mut [Feature], layout: &Layout) {
    let mut small: Vec<(usize, usize)> =
        features.iter().map(|feature| feature.binning.bins()).zip(0..).collect();
    small.retain(|(_, feature)| !layout.is_sparse(*feature));
    let dense = small.len();
    small.retain(|(bins, _)| *bins <= 128);
    small.sort_unstable();
    let mut bundles: Vec<(usize, Vec<usize>)> = Vec::new();
    for (bins, feature) in small {
        match bundles.last_mut() {
            Some((cells, members)) if *cells * bins <= 256 => {
                *cells *= bins;
                members.push(feature);
            }
            _ => bundles.push((bins, vec![feature])),
        }
    }
    bundles.retain(|(_, members)| members.len() > 1);
    let saved: usize = bundles.iter().map(|(_, members)| members.len() - 1).sum();
    if layout.rows < LEAST_ROWS || saved * LEAST_SAVING < dense {
        return;
    }
    for (bundle, (cells, members)) in bundles.into_iter().enumerate() {
        let mut stride = 1;
        for feature in members {
            let bins = features[feature].binning.bins();
            features[feature].digit = Some(Digit { bundle, stride, bins, cells });
            stride *= bins;
        }
    }
}

/// Writes the bundles, and points their features at them in `layout`.
pub(crate) fn attach(features: &[Feature], layout: &mut Layout, job: &Job) -> Result<()> {
    let mut bundles: BTreeMap<usize, Vec<(ColumnId, u8)>> = BTreeMap::new();
    for (feature, columns) in features.iter().zip(&mut layout.features) {
        if let Some(digit) = feature.digit {
            bundles.entry(digit.bundle).or_default().push((columns[0], digit.stride as u8));
            *columns = vec![layout.columns.width() + digit.bundle];
        }
    }
    if bundles.is_empty() {
        return Ok(());
    }
    let source = &layout.columns;
    let writer = ColumnWriter::beside(source, vec![Encoding::U8; bundles.len()], job)?;
    spread_new(
        || (),
        0..source.chunks().len(),
        job,
        |(), chunk| {
            let extent = source.chunks()[chunk];
            bundles.iter().try_for_each(|(bundle, members)| {
                let mut cells = vec![0u8; extent.rows];
                for &(column, stride) in members {
                    let bins = source.read::<u8>(chunk, column)?;
                    cells.iter_mut().zip(bins).for_each(|(cell, bin)| {
                        *cell = cell.wrapping_add(bin.wrapping_mul(stride))
                    });
                }
                writer.write(*bundle, extent.first_row, &cells)
            })
        },
    )?;
    layout.columns.extend(&writer.into_columns());
    Ok(())
}
