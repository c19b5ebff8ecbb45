//! Binning a lookup table, so that its examples gather bins and not numbers.

use outgrow_input::{Coder, Values};

use crate::columns::Encoding;
use crate::{Binner, MISSING_BIN};

const _: () = assert!(MISSING_BIN == 0, "an unknown key is joined as 0");

pub(super) struct LookupBinner<'a> {
    pub examples: u64,
    /// One for each feature. The features are the first of the wanted and of the stored columns.
    pub binners: &'a [Binner],
    pub encodings: &'a [Encoding],
}

impl Coder for LookupBinner<'_> {
    fn examples(&self) -> u64 {
        self.examples
    }

    fn takes(&self, column: usize) -> bool {
        column < self.binners.len() && self.encodings[column] == Encoding::U8
    }

    fn encode(&self, column: usize, values: &Values, bins: &mut [u8]) {
        match values {
            Values::F32(values) => self.binners[column].bin_f32(values, bins),
            Values::F64(values) => self.binners[column].bin_f64(values, bins),
            _ => unreachable!("a lookup table holds floats"),
        }
    }
}
