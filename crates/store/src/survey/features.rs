//! The survey of all the features, and the cuts and dictionaries that come of it.

use std::sync::{Mutex, PoisonError};

use outgrow_runtime::{Job, KIB, Ranks, Reservation, Result, release_freed_memory};
use outgrow_schema::{Column, Dictionary, Kind};
use rayon::prelude::*;

use super::categories::{Census, extend_dictionary, water_fill};
use super::counter::{Counter, SharedLimit};
use super::distinct::Distinct;
use super::numbers::{NumberSurvey, Picks, SampleSize};
use super::tape::Spill;
use super::{PURPOSE, Prior};
use crate::disk::{FeatureRecord, Summary};
use crate::ingest::{IngestOptions, Numbers, Plan, Rows, list_names};
use crate::name_index::NameIndex;

const SMALLEST_PAGE: u64 = 256;
const LARGEST_PAGE: u64 = 128 * KIB;

enum FeatureSurvey {
    Numbers(NumberSurvey),
    /// It has no counter if its dictionary is settled.
    Names {
        missing: u64,
        counter: Option<Box<Counter>>,
    },
}

impl FeatureSurvey {
    const NOTHING: Self = Self::Names { missing: 0, counter: None };
}

pub(super) struct FeatureSurveys {
    columns: Vec<FeatureSurvey>,
    /// The non-zeros of each feature, if the table is sparse.
    pub non_zeros: Vec<u64>,
    pub sample: SampleSize,
    memory: Reservation,
}

fn numeric_columns(plan: &Plan) -> u64 {
    plan.feature_columns().iter().filter(|column| column.kind != Kind::Category).count() as u64
}

pub(super) fn sample_size(plan: &Plan) -> SampleSize {
    SampleSize::for_columns(numeric_columns(plan))
}

/// The distinct values kept for each column: 512, or fewer past 2,048 columns.
fn distinct_limit(plan: &Plan) -> usize {
    ((1 << 20) / numeric_columns(plan).next_power_of_two() as usize).clamp(16, 512)
}

impl FeatureSurveys {
    pub fn smallest_memory(plan: &Plan) -> u64 {
        let numeric = Distinct::heap_bytes(distinct_limit(plan)) + SMALLEST_PAGE;
        (plan.features * (size_of::<FeatureSurvey>() + 160)) as u64
            + numeric_columns(plan) * numeric
            + (plan.features as u64 - numeric_columns(plan))
                * (size_of::<Counter>() as u64 + NameIndex::bytes_for(0))
    }

    /// The memory to expect for the cuts. Very wide tables are sparse, and have few.
    pub fn cut_bytes(plan: &Plan) -> u64 {
        plan.features as u64 * 128 + numeric_columns(plan) * 4 * distinct_limit(plan) as u64
    }

    /// It takes up to `spare` bytes above the least, to write the sample in larger pieces.
    pub fn new(plan: &Plan, prior: Prior, spare: u64, job: &Job) -> Result<Self> {
        let numeric = numeric_columns(plan);
        let extra = (spare / numeric.max(1)).min(LARGEST_PAGE - SMALLEST_PAGE);
        let memory =
            job.budget().reserve(Self::smallest_memory(plan) + numeric * extra, PURPOSE)?;
        let (limit, page) = (distinct_limit(plan), (SMALLEST_PAGE + extra) as usize);
        let counts = !matches!(prior, Prior::Training(_));
        let columns = plan.feature_columns().iter().map(|column| match column.kind {
            Kind::Category => {
                FeatureSurvey::Names { missing: 0, counter: counts.then(Box::default) }
            }
            _ => FeatureSurvey::Numbers(NumberSurvey::new(limit, page)),
        });
        // Ranks add up whole histograms, so they keep every column dense.
        let stays_sparse = plan.is_sparse && !job.ranks().are_many();
        let non_zeros = vec![0; if stays_sparse { plan.features } else { 0 }];
        Ok(Self { columns: columns.collect(), non_zeros, sample: sample_size(plan), memory })
    }

    /// Runs on the job's threads.
    pub fn add(
        &mut self,
        rows: &Rows,
        picks: &Picks,
        limit: &SharedLimit,
        spill: &Spill,
    ) -> Result<()> {
        for (index, (count, survey)) in self.non_zeros.iter_mut().zip(&self.columns).enumerate() {
            *count += match survey {
                FeatureSurvey::Numbers(_) => rows.numbers(index, 0..rows.len()).non_zeros(),
                FeatureSurvey::Names { .. } => rows.len(),
            } as u64;
        }
        self.columns.par_iter_mut().enumerate().with_max_len(8).try_for_each(|(index, survey)| {
            match survey {
                FeatureSurvey::Numbers(survey) => match rows.numbers(index, 0..rows.len()) {
                    Numbers::Narrow(values) => survey.add(values, picks, spill),
                    Numbers::Wide(values) => survey.add(&values, picks, spill),
                    Numbers::Sparse(listed, values) => {
                        survey.add_sparse(rows.len(), &listed, &values, picks, spill)
                    }
                },
                FeatureSurvey::Names { missing, counter } => {
                    rows.count_names(index, |names, counts| {
                        let absent = names
                            .iter()
                            .zip(counts)
                            .map(|(name, count)| u32::from(name.is_none()) * count);
                        *missing += u64::from(absent.sum::<u32>());
                        counter.as_mut().map_or(Ok(()), |counter| {
                            counter.add_block(names, counts, limit, spill)
                        })
                    })
                }
            }
        })
    }

    /// Trades with the other ranks, so that each has all that is known of some numeric columns,
    /// and of some names of each category column.
    pub fn regroup(&mut self, limit: &SharedLimit, spill: &Spill) -> Result<()> {
        let ranks = spill.job().ranks();
        for columns in self.columns.chunks_mut(ranks.count()) {
            let mut outgoing = Vec::new();
            for (rank, survey) in columns.iter_mut().enumerate() {
                if let FeatureSurvey::Names { counter, .. } = survey {
                    counter.iter_mut().try_for_each(|counter| counter.regroup(limit, spill))?;
                } else if rank != ranks.own()
                    && let FeatureSurvey::Numbers(numbers) =
                        std::mem::replace(survey, FeatureSurvey::NOTHING)
                {
                    outgoing.push((rank, numbers.send_off(spill)?));
                }
            }
            let incoming = ranks.send(outgoing)?;
            if let Some(FeatureSurvey::Numbers(own)) = columns.get_mut(ranks.own()) {
                incoming.iter().try_for_each(|other| own.absorb(other, spill))?;
            }
        }
        Ok(())
    }

    pub fn spill_counters(&mut self, limit: &SharedLimit, spill: &Spill) -> Result<()> {
        let mut counters = counters_of(&mut self.columns);
        spill.job().install(|| {
            counters.par_iter_mut().try_for_each(|(_, counter)| counter.spill(limit, spill))
        })?;
        release_freed_memory();
        Ok(())
    }

    /// The columns of the schema, their records, and the memory that the columns hold.
    pub fn finish(
        mut self,
        plan: &Plan,
        prior: Prior,
        rows: u64,
        options: &IngestOptions,
        spill: &Spill,
    ) -> Result<(Vec<Column>, Vec<FeatureRecord>, Reservation)> {
        let budget = spill.job().budget();
        let _cut_memory = budget.reserve(Self::cut_bytes(plan), PURPOSE)?;
        let record = |survey: &FeatureSurvey| {
            let summary = match survey {
                FeatureSurvey::Numbers(survey) => survey.summary(),
                FeatureSurvey::Names { missing, .. } => {
                    Summary { missing: *missing, ..Summary::default() }
                }
            };
            FeatureRecord { cuts: Vec::new(), summary }
        };
        let mut records: Vec<FeatureRecord> = self.columns.iter().map(record).collect();
        if prior.chooses_cuts() {
            self.choose_cuts(&mut records, prior, rows, options.bins, spill)?;
        }
        let mut records = join_records(records, spill.job().ranks())?;
        for survey in &mut self.columns {
            if matches!(survey, FeatureSurvey::Numbers(_)) {
                *survey = FeatureSurvey::NOTHING;
            }
        }
        release_freed_memory();
        self.memory.resize((plan.features * size_of::<FeatureSurvey>()) as u64, PURPOSE)?;

        let new_column = |wanted: &outgrow_input::Wanted| Column {
            name: wanted.name.clone(),
            kind: wanted.kind,
            categories: Dictionary::default(),
        };
        let (memory, mut columns) = match prior {
            Prior::Training(_) => return Ok((Vec::new(), records, budget.reserve(0, PURPOSE)?)),
            Prior::Model(schema, _) | Prior::Earlier(schema, _) => {
                (budget.reserve(schema.heap_bytes(), PURPOSE), schema.columns.clone())
            }
            Prior::Nothing => {
                let columns = plan.feature_columns();
                let bytes = columns.iter().map(|one| size_of::<Column>() + 32 + one.name.len());
                let memory = budget.reserve(bytes.sum::<usize>() as u64, PURPOSE);
                (memory, columns.iter().map(new_column).collect())
            }
        };
        let mut memory = memory?;
        let most = options.max_categories;
        self.fill_dictionaries(&mut columns, &mut records, most, &mut memory, spill)?;
        Ok((columns, records, memory))
    }

    /// Sorts the sample a column at a time, on as many threads as the budget has room for.
    fn choose_cuts(
        &self,
        records: &mut [FeatureRecord],
        prior: Prior,
        rows: u64,
        bins: usize,
        spill: &Spill,
    ) -> Result<()> {
        let (job, lane_bytes) = (spill.job(), self.sample.tally_bytes(rows));
        let lanes = (job.budget().available() / lane_bytes).clamp(1, job.threads() as u64);
        let _memory = job.budget().reserve(lanes * lane_bytes, "choosing the cuts")?;
        let queue = Mutex::new(self.columns.iter().zip(records).enumerate());
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let work = |_lane| {
            while let Some((index, (survey, record))) = next() {
                job.check_cancelled()?;
                let FeatureSurvey::Numbers(survey) = survey else { continue };
                let tally = survey.tally(self.sample.level(rows), spill)?;
                record.cuts = match prior {
                    Prior::Model(_, given) => tally.cuts_including(&given[index], bins),
                    _ => tally.cuts(bins),
                };
                record.cuts.shrink_to_fit();
            }
            Ok(())
        };
        job.install(|| (0..lanes).into_par_iter().try_for_each(work))
    }

    fn fill_dictionaries(
        &mut self,
        columns: &mut [Column],
        records: &mut [FeatureRecord],
        max_categories: usize,
        memory: &mut Reservation,
        spill: &Spill,
    ) -> Result<()> {
        let (job, mut counters) = (spill.job(), counters_of(&mut self.columns));
        let merges = job.threads().min(counters.len()) as u64 * Counter::MERGE_BYTES;
        let merging = job.budget().reserve(merges, PURPOSE)?;
        let censuses: Vec<Census> = job.install(|| {
            let take = |(index, counter): &mut (usize, &mut Counter)| {
                Census::take(counter, &columns[*index].categories, spill)
            };
            counters.par_iter_mut().map(take).collect::<Result<_>>()
        })?;
        drop(merging);
        let censuses = job.ranks().merge(censuses, |own, others| {
            own.iter_mut().zip(others).for_each(|(own, other)| own.absorb(other));
        })?;
        let known: usize = columns.iter().map(|column| column.categories.len()).sum();
        let wanted = |census: &Census| census.values_from(census.smallest_count(u64::MAX)).0;
        let room = max_categories.min(i32::MAX as usize).saturating_sub(known) as u64;
        let shares = water_fill(&censuses.iter().map(wanted).collect::<Vec<_>>(), room);

        let (mut unique, mut crowded) = (Vec::new(), Vec::new());
        for (((index, counter), census), share) in counters.into_iter().zip(&censuses).zip(shares) {
            job.check_cancelled()?;
            let (column, smallest) = (&mut columns[index], census.smallest_count(share));
            extend_dictionary(&mut column.categories, counter, (census, smallest), spill, memory)?;
            *counter = Counter::default();
            records[index].summary.distinct = Some(census.distinct);
            if census.is_nearly_unique() {
                unique.push(column.name.clone());
            } else if share < wanted(census) {
                crowded.push(column.name.clone());
            }
        }
        if !unique.is_empty() {
            job.warn(&format!(
                "nearly every row has its own value in {}; the values seen once are pooled \
                 (--ignore leaves out an identifier)",
                list_names(&unique)
            ));
        }
        if !crowded.is_empty() {
            job.warn(&format!(
                "the rarest values of {} are pooled, to stay within --max-categories {max_categories}",
                list_names(&crowded)
            ));
        }
        Ok(())
    }
}

/// The records of all ranks. One of them has the whole record of a numeric column.
fn join_records(own: Vec<FeatureRecord>, ranks: &Ranks) -> Result<Vec<FeatureRecord>> {
    // The manifest's form of a record leaves fields out, which a message cannot.
    let plain =
        |FeatureRecord { cuts, summary }| (cuts, summary.missing, summary.range, summary.distinct);
    let joined = ranks.merge(own.into_iter().map(plain).collect::<Vec<_>>(), |own, others| {
        for (own, (cuts, missing, range, distinct)) in own.iter_mut().zip(others) {
            own.0.extend(cuts);
            (own.1, own.2, own.3) = (own.1 + missing, own.2.or(range), own.3.or(distinct));
        }
    })?;
    let record = |(cuts, missing, range, distinct)| FeatureRecord {
        cuts,
        summary: Summary { missing, range, distinct },
    };
    Ok(joined.into_iter().map(record).collect())
}

fn counters_of(columns: &mut [FeatureSurvey]) -> Vec<(usize, &mut Counter)> {
    let counters = columns.iter_mut().enumerate().filter_map(|(index, survey)| match survey {
        FeatureSurvey::Names { counter, .. } => Some((index, counter.as_deref_mut()?)),
        FeatureSurvey::Numbers(_) => None,
    });
    counters.collect()
}
