//! Lines of a spreadsheet that stand among the rows and are no examples.

use outgrow_runtime::Job;

use super::fields::Fields;
use crate::{EmptyRows, Kind};

const TOTALS: [&str; 6] = ["total", "totals", "grand total", "subtotal", "sub-total", "sum"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aside {
    Empty,
    Units,
    Totals,
    /// `Total` in a column of names, where it may be a name like any other.
    PossibleTotals,
}

/// Tells asides from rows, each by its own text and line, so that pieces can be read apart.
pub(super) struct Asides {
    pub delimiter: u8,
    pub units_line: Option<u64>,
    /// The kind of each field that holds something other than names.
    pub typed: Vec<Option<Kind>>,
    pub policy: Option<EmptyRows>,
}

impl Asides {
    #[inline]
    pub fn of(&self, record: &str, line: u64) -> Option<Aside> {
        if self.units_line == Some(line) {
            return Some(Aside::Units);
        }
        let is_filler = |byte: &u8| *byte == self.delimiter || matches!(byte, b' ' | b'\t' | b'"');
        let mut fields = Fields::new(record, self.delimiter).enumerate();
        match record.bytes().find(|byte| !is_filler(byte)).map(|byte| byte.to_ascii_lowercase()) {
            None => fields.all(|(_, cell)| cell.is_empty()).then_some(Aside::Empty),
            Some(b't' | b'g' | b's') => {
                let (field, cell) = fields.find(|(_, cell)| !cell.is_empty())?;
                let word = cell.trim_end_matches(':');
                TOTALS.iter().find(|known| known.eq_ignore_ascii_case(word))?;
                let is_typed = self.typed.get(field).is_some_and(Option::is_some);
                Some(if is_typed { Aside::Totals } else { Aside::PossibleTotals })
            }
            Some(_) => None,
        }
    }

    pub fn skips(&self, aside: Aside) -> bool {
        aside != Aside::PossibleTotals && self.policy == Some(EmptyRows::Skip)
    }

    pub fn report(&self, tally: &Tally, file: &str, job: &Job) {
        for (aside, count, first) in tally.0.iter().copied() {
            let what = match aside {
                // In a single column, this is how a missing value is written.
                Aside::Empty if self.typed.len() == 1 => continue,
                Aside::Empty => "empty cells",
                Aside::Units => "units",
                Aside::Totals | Aside::PossibleTotals => "totals",
            };
            let lines = format!("{count} line(s) of {what}, from line {first}");
            job.warn(&match (aside, self.policy) {
                (Aside::PossibleTotals, _) => format!(
                    "{file} seems to have {lines}, which are read as data; remove any that are not"
                ),
                (_, Some(EmptyRows::Keep)) => continue,
                (_, Some(EmptyRows::Skip)) => {
                    format!("{file}: passed over {lines}; see --empty-rows")
                }
                (_, None) => format!(
                    "{file} has {lines}; each counts as a row, with missing values \
                     (--empty-rows skip drops such lines)"
                ),
            });
        }
    }
}

/// Each kind of aside that was met, its count and its first line.
#[derive(Default)]
pub(super) struct Tally(Vec<(Aside, u64, u64)>);

impl Tally {
    /// Lines must come in order.
    pub fn add(&mut self, aside: Aside, count: u64, line: u64) {
        match self.0.iter_mut().find(|(known, ..)| *known == aside) {
            Some((_, total, _)) => *total += count,
            None => self.0.push((aside, count, line)),
        }
    }

    pub fn merge(&mut self, later: Self) {
        later.0.into_iter().for_each(|(aside, count, line)| self.add(aside, count, line));
    }
}
