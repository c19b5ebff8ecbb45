//! Chunk boundaries that fall between groups, and the reasons that groups cannot be ranked.

use outgrow_runtime::{Job, MIB, Result, hash};

use super::counter::{Counter, SharedLimit};
use super::tape::Spill;
use crate::columns::{CHUNK_ROWS, ColumnId, Columns};

const CHUNK: u64 = CHUNK_ROWS as u64;

/// The stored form of a group's name.
pub(crate) fn group_hash(name: &str) -> u64 {
    hash::bytes(name.as_bytes())
}

#[derive(Default)]
pub(crate) struct GroupSurvey {
    chunk_rows: Vec<u32>,
    /// The rows of the whole groups in the chunk being filled.
    filled: u64,
    current: String,
    current_rows: u64,
    too_long: Option<(String, u64)>,
    /// How many separate runs of rows each group has.
    runs: Counter,
}

impl GroupSurvey {
    /// Takes the group of the next row.
    #[inline]
    pub fn add(&mut self, name: &str, limit: &SharedLimit, spill: &Spill) -> Result<()> {
        if self.current != name {
            self.end_run(limit, spill)?;
            name.clone_into(&mut self.current);
        }
        self.current_rows += 1;
        Ok(())
    }

    fn end_run(&mut self, limit: &SharedLimit, spill: &Spill) -> Result<()> {
        let rows = std::mem::take(&mut self.current_rows);
        if rows == 0 {
            return Ok(());
        }
        if rows > CHUNK {
            self.too_long.get_or_insert_with(|| (self.current.clone(), rows));
        } else if self.filled + rows > CHUNK {
            self.chunk_rows.push(std::mem::take(&mut self.filled) as u32);
        }
        self.filled += rows;
        while self.filled > CHUNK {
            self.chunk_rows.push(CHUNK as u32);
            self.filled -= CHUNK;
        }
        self.runs.add(&self.current, limit, spill)
    }

    /// The sizes of the chunks, and why the groups of `column` cannot be ranked.
    pub fn finish(
        mut self,
        column: &str,
        limit: &SharedLimit,
        spill: &Spill,
    ) -> Result<(Vec<u32>, Option<String>)> {
        self.end_run(limit, spill)?;
        self.chunk_rows.extend((self.filled > 0).then_some(self.filled as u32));
        let mut apart: Option<String> = None;
        self.runs.for_each(spill, |name, runs| {
            if runs > 1 && apart.as_deref().is_none_or(|first| name < first) {
                apart = Some(name.to_owned());
            }
        })?;
        let apart = apart.map(|name| {
            format!("the rows of group {name:?} are apart; sort the rows by {column:?}")
        });
        let too_long = self.too_long.map(|(name, rows)| {
            format!("group {name:?} of {column:?} has {rows} rows, and the limit is {CHUNK}")
        });
        Ok((self.chunk_rows, apart.or(too_long)))
    }
}

/// Whether each group in the stored `column` is one run of rows within one chunk.
pub(crate) fn stored_groups_are_whole(
    columns: &Columns,
    column: ColumnId,
    job: &Job,
) -> Result<bool> {
    let memory = (job.budget().available() / 2).max(4 * MIB);
    let _memory = job.budget().reserve(memory + Counter::MERGE_BYTES, "checking the groups")?;
    let (mut runs, limit, spill) =
        (Counter::default(), SharedLimit::new(memory, 1), Spill::new(job));
    for chunk in 0..columns.chunks().len() {
        job.check_cancelled()?;
        for run in columns.read::<u64>(chunk, column)?.chunk_by(u64::eq) {
            runs.add(&format!("{:x}", run[0]), &limit, &spill)?;
        }
    }
    let mut are_whole = true;
    runs.for_each(&spill, |_, runs| are_whole &= runs == 1)?;
    Ok(are_whole)
}
