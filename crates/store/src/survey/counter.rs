//! Exact counts of names in bounded memory: a hash table that spills sorted runs.

use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::sync::atomic::{AtomicU64, Ordering};

use outgrow_runtime::{Error, KIB, MIB, Result, hash};

use super::tape::{Spill, Tape, TapeReader};
use crate::name_index::{Key, NameIndex};

const PAGE: usize = 16 * KIB as usize;
/// The most runs that are merged at once.
const FAN_IN: usize = 48;
/// A rank sends the others about this much of its names at a time.
const SENT_BYTES: usize = MIB as usize;

/// The memory that the tables of several counters share.
pub(crate) struct SharedLimit {
    used: AtomicU64,
    limit: u64,
    /// A table this small is not worth a run.
    small: u64,
}

impl SharedLimit {
    pub fn new(memory: u64, counters: usize) -> Self {
        // A table can double just past the limit, and sorting it takes half as much again.
        // The cap keeps codes within 32 bits, and a sort short enough to cancel.
        let limit = (memory / 3).min(512 * MIB);
        Self { used: AtomicU64::new(0), limit, small: limit / counters.max(1) as u64 }
    }

    pub fn used(&self) -> u64 {
        self.used.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Counter {
    /// Its part of the shared limit.
    held: u64,
    index: NameIndex,
    table: Table,
    runs: Vec<Tape>,
}

/// Names and their counts, by code.
#[derive(Default)]
struct Table {
    text: String,
    ends: Vec<usize>,
    counts: Vec<u64>,
}

impl Table {
    #[inline]
    fn name(&self, code: u32) -> &str {
        let start = code.checked_sub(1).map_or(0, |previous| self.ends[previous as usize]);
        &self.text[start..self.ends[code as usize]]
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        (0..self.ends.len() as u32).map(|code| self.name(code))
    }
}

impl Counter {
    /// The memory that merging takes.
    pub const MERGE_BYTES: u64 = ((FAN_IN + 8) * PAGE) as u64;

    pub fn add(&mut self, name: &str, limit: &SharedLimit, spill: &Spill) -> Result<()> {
        self.add_keyed(name, self.index.key(name), 1, limit, spill)
    }

    /// Adds a block of names with their counts, passing over the missing ones.
    #[inline]
    pub fn add_block(
        &mut self,
        names: &[Option<&str>],
        counts: &[u32],
        limit: &SharedLimit,
        spill: &Spill,
    ) -> Result<()> {
        for ((name, count), key) in names.iter().zip(counts).zip(&self.index.keys(names)) {
            if let Some(name) = name {
                self.add_keyed(name, *key, (*count).into(), limit, spill)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add_keyed(
        &mut self,
        name: &str,
        key: Key,
        count: u64,
        limit: &SharedLimit,
        spill: &Spill,
    ) -> Result<()> {
        let table = &mut self.table;
        if let Some(code) = self.index.find(key, |code| table.name(code) == name) {
            table.counts[code as usize] += count;
            return Ok(());
        }
        self.index.push(key, table.counts.len() as u32);
        table.text.push_str(name);
        table.ends.push(table.text.len());
        table.counts.push(count);
        let table_bytes = table.text.capacity() + 16 * table.counts.capacity();
        let grown = self.index.heap_bytes() + table_bytes as u64 - self.held;
        if grown > 0 {
            self.held += grown;
            let used = limit.used.fetch_add(grown, Ordering::Relaxed) + grown;
            if used > limit.limit && self.held > limit.small {
                return self.spill(limit, spill);
            }
        }
        Ok(())
    }

    /// Moves the table to a run on disk.
    pub fn spill(&mut self, limit: &SharedLimit, spill: &Spill) -> Result<()> {
        self.write_run(spill)?;
        limit.used.fetch_sub(std::mem::take(&mut self.held), Ordering::Relaxed);
        Ok(())
    }

    fn write_run(&mut self, spill: &Spill) -> Result<()> {
        let table = std::mem::take(&mut self.table);
        self.index.clear();
        if table.counts.is_empty() {
            return Ok(());
        }
        // Most comparisons are settled by the first bytes, without a visit to the names.
        let prefix = |name: &str| {
            let mut bytes = [0; 8];
            name.bytes().zip(&mut bytes).for_each(|(byte, place)| *place = byte);
            u64::from_be_bytes(bytes)
        };
        let mut order: Vec<(u64, u32)> = table.names().map(prefix).zip(0..).collect();
        order.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| table.name(a.1).cmp(table.name(b.1)))
        });
        let mut run = Tape::new(PAGE);
        for (_, code) in order {
            write_entry(&mut run, table.name(code).as_bytes(), table.counts[code as usize], spill)?;
        }
        run.close(spill)?;
        self.runs.push(run);
        Ok(())
    }

    /// Trades names with the other ranks, so that each has the whole count of some of the names.
    pub fn regroup(&mut self, limit: &SharedLimit, spill: &Spill) -> Result<()> {
        let (ranks, mut own) = (spill.job().ranks(), std::mem::take(self));
        let mut trade = |outgoing: &mut [Vec<(String, u64)>], has_more: bool| {
            let incoming = ranks.send(outgoing.iter_mut().map(std::mem::take).enumerate())?;
            for (name, count) in incoming.into_iter().flatten() {
                self.add_keyed(&name, self.index.key(&name), count, limit, spill)?;
            }
            ranks.any(has_more)
        };
        let (mut outgoing, mut bytes, mut outcome) = (vec![Vec::new(); ranks.count()], 0, Ok(true));
        own.for_each(spill, |name, count| {
            if outcome.is_ok() {
                let home = hash::bytes(name.as_bytes()) % ranks.count() as u64;
                outgoing[home as usize].push((name.to_owned(), count));
                bytes += name.len() + 64;
            }
            if bytes >= SENT_BYTES {
                (bytes, outcome) = (0, trade(&mut outgoing, true));
            }
        })?;
        outcome?;
        while trade(&mut outgoing, false)? {}
        limit.used.fetch_sub(own.held, Ordering::Relaxed);
        Ok(())
    }

    /// Visits each name once with its whole count, in no stated order.
    pub fn for_each(&mut self, spill: &Spill, mut visit: impl FnMut(&str, u64)) -> Result<()> {
        if self.runs.is_empty() {
            self.table
                .names()
                .zip(&self.table.counts)
                .for_each(|(name, count)| visit(name, *count));
            return spill.job().check_cancelled();
        }
        self.write_run(spill)?;
        while self.runs.len() > FAN_IN {
            let mut merged = Tape::new(PAGE);
            let inputs: Vec<Tape> = self.runs.drain(..FAN_IN).collect();
            merge(&inputs, spill, |name, count| write_entry(&mut merged, name, count, spill))?;
            merged.close(spill)?;
            self.runs.push(merged);
        }
        merge(&self.runs, spill, |name, count| {
            let name = str::from_utf8(name);
            visit(name.map_err(|cause| Error::corrupt(spill.job().scratch_path(), cause))?, count);
            Ok(())
        })
    }
}

fn write_entry(run: &mut Tape, name: &[u8], count: u64, spill: &Spill) -> Result<()> {
    run.push(&(name.len() as u32).to_le_bytes(), spill)?;
    run.push(name, spill)?;
    run.push(&count.to_le_bytes(), spill)
}

fn read_name(run: &mut TapeReader, name: &mut Vec<u8>) -> Result<()> {
    let length = u32::from_le_bytes(run.array()?);
    name.clear();
    name.extend_from_slice(run.take(length as usize)?);
    Ok(())
}

fn merge(
    runs: &[Tape],
    spill: &Spill,
    mut visit: impl FnMut(&[u8], u64) -> Result<()>,
) -> Result<()> {
    let mut readers: Vec<TapeReader> = runs.iter().map(|run| run.reader(spill)).collect();
    let mut heads = BinaryHeap::new();
    for (index, reader) in readers.iter_mut().enumerate() {
        let mut name = Vec::new();
        read_name(reader, &mut name)?;
        heads.push(Reverse((name, index)));
    }
    let mut current = Vec::new();
    while let Some(Reverse((name, _))) = heads.peek() {
        spill.job().check_cancelled()?;
        current.clone_from(name);
        let mut total = 0;
        while let Some(mut head) = heads.peek_mut().filter(|head| head.0.0 == current) {
            let reader = &mut readers[head.0.1];
            total += u64::from_le_bytes(reader.array()?);
            if reader.is_done() {
                PeekMut::pop(head);
            } else {
                read_name(reader, &mut head.0.0)?;
            }
        }
        visit(&current, total)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use outgrow_runtime::{Job, hash};

    use super::*;

    #[test]
    fn counts_are_exact_however_often_it_spills() {
        let spill = Spill::new(&Job::sized(64 * MIB, 1).unwrap());
        for memory in [20_000, 200_000, u64::MAX] {
            let limit = SharedLimit::new(memory, 1);
            let (mut counter, mut expected) = (Counter::default(), BTreeMap::new());
            for row in 1..20_000 {
                let name = match hash::mix(row) % 3000 {
                    0 => "é".repeat(PAGE),
                    1 => String::new(),
                    other => format!("category {other}"),
                };
                counter.add_block(&[None, Some(&name)], &[1, 2], &limit, &spill).unwrap();
                *expected.entry(name).or_default() += 2;
            }
            assert_eq!(counter.runs.len() > FAN_IN, memory == 20_000);
            let mut found = Vec::new();
            counter.for_each(&spill, |name, count| found.push((name.to_owned(), count))).unwrap();
            found.sort();
            assert!(found.into_iter().eq(expected));
        }
    }
}
