//! The settings that a search tries.

use std::collections::BTreeMap;

use outgrow_runtime::{Error, Result, hash};
use outgrow_train::Params;

const MOST_TRIALS: usize = 10_000;
/// What all the trials must share, and why.
const FIXED: [(&str, &str); 4] = [
    ("bins", "the trials share one ingest"),
    ("max-categories", "the trials share one ingest"),
    ("objective", "the trials must predict the same thing"),
    ("metrics", "the trials are ranked by one metric"),
];

/// Parameters by name.
pub(super) type Settings = BTreeMap<String, String>;

/// The values of some parameters to try. The default tries nothing but the given settings.
#[derive(Debug, Clone, Default)]
pub struct Search {
    axes: BTreeMap<String, Axis>,
    random_trials: Option<u32>,
}

#[derive(Debug, Clone)]
enum Axis {
    Listed(Vec<String>),
    Range { low: f64, high: f64, whole: bool },
}

impl Search {
    /// A search over `axes` such as `depth=4,6,8` or `learning-rate=0.01..0.3`.
    ///
    /// Without `random_trials` it tries every combination, and ranges are refused. With it, it
    /// draws that many. A positive range that spans a factor of 10 is drawn on a log scale.
    pub fn new(axes: &[impl AsRef<str>], random_trials: Option<u32>) -> Result<Self> {
        let mut search = Self { axes: BTreeMap::new(), random_trials };
        for text in axes.iter().map(AsRef::as_ref) {
            let refuse = |problem: &str| Error::usage(format!("cannot search {text:?}: {problem}"));
            let (name, values) = text
                .split_once('=')
                .ok_or_else(|| refuse("write it as depth=4,6,8 or learning-rate=0.01..0.3"))?;
            let name = name.trim().trim_start_matches('-').replace('_', "-");
            if let Some((_, reason)) = FIXED.iter().find(|(fixed, _)| *fixed == name) {
                return Err(refuse(reason));
            }
            let axis = Axis::parse(&name, values).map_err(|error| refuse(&error.to_string()))?;
            if matches!(axis, Axis::Range { .. }) && random_trials.is_none() {
                return Err(refuse("a range needs a number of random trials (--trials)"));
            }
            if search.axes.insert(name, axis).is_some() {
                return Err(refuse("that parameter is searched twice"));
            }
        }
        if random_trials.is_some() && search.axes.is_empty() {
            return Err(Error::usage("random trials need at least one parameter to search"));
        }
        let count = random_trials.map_or_else(|| search.grid_size(), |trials| trials as usize);
        if !(1..=MOST_TRIALS).contains(&count) {
            return Err(Error::usage(format!(
                "a search has 1 to {MOST_TRIALS} trials, not {count}"
            )));
        }
        Ok(search)
    }

    /// The settings of each trial. No two are the same.
    pub(super) fn trials(&self, seed: u64) -> Vec<Settings> {
        let grid = self.grid_size();
        let Some(count) =
            self.random_trials.map(|count| count as usize).filter(|count| *count < grid)
        else {
            return (0..grid).map(|index| self.grid_point(index)).collect();
        };
        let mut trials = Vec::new();
        // Narrow ranges may hold fewer distinct settings than were asked for.
        for attempt in 0..20 * count as u64 {
            let draw = |(name, axis): (&String, &Axis)| {
                let key = hash::stream(seed, &format!("search {name}"));
                (name.clone(), axis.draw(hash::unit(hash::keyed(key, attempt))))
            };
            let settings: Settings = self.axes.iter().map(draw).collect();
            if trials.len() < count && !trials.contains(&settings) {
                trials.push(settings);
            }
        }
        trials
    }

    fn grid_size(&self) -> usize {
        self.axes.values().fold(1, |size: usize, axis| match axis {
            Axis::Listed(values) => size.saturating_mul(values.len()),
            Axis::Range { .. } => usize::MAX,
        })
    }

    fn grid_point(&self, mut index: usize) -> Settings {
        let mut settings = Settings::new();
        for (name, axis) in self.axes.iter().rev() {
            if let Axis::Listed(values) = axis {
                settings.insert(name.clone(), values[index % values.len()].clone());
                index /= values.len();
            }
        }
        settings
    }
}

impl Axis {
    fn parse(name: &str, text: &str) -> Result<Self> {
        let check = |value: &str| Params::default().set(name, value.trim());
        let Some((low, high)) = text.split_once("..") else {
            let mut values: Vec<String> = Vec::new();
            for value in text.split(',').map(str::trim) {
                check(value)?;
                if values.iter().all(|known| known != value) {
                    values.push(value.to_owned());
                }
            }
            return Ok(Self::Listed(values));
        };
        check(low).and_then(|()| check(high))?;
        match (low.trim().parse::<f64>(), high.trim().parse::<f64>()) {
            (Ok(low), Ok(high)) if low < high => {
                let fractional = low + (high - low).min(1.0) / 2.0;
                Ok(Self::Range { low, high, whole: check(&fractional.to_string()).is_err() })
            }
            _ => Err(Error::usage("a range goes from a number to a higher one")),
        }
    }

    /// The value for a `lot` in `[0, 1)`.
    fn draw(&self, lot: f64) -> String {
        match *self {
            Self::Listed(ref values) => values[(lot * values.len() as f64) as usize].clone(),
            Self::Range { low, high, whole } => {
                let end = if whole { high + 1.0 } else { high };
                let value = match low > 0.0 && high >= 10.0 * low {
                    true => low * libm::pow(end / low, lot),
                    false => low + lot * (end - low),
                };
                // Three digits are as good as sixteen, and can be typed again.
                let short = if whole {
                    value.floor()
                } else {
                    format!("{value:.2e}").parse().unwrap_or(value)
                };
                short.clamp(low, high).to_string()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grid_has_every_combination_once() {
        let trials = Search::new(&["depth=2,4,4", "l2=0,1,5"], None).unwrap().trials(0);
        let pairs: Vec<String> =
            trials.iter().map(|t| format!("{}/{}", t["depth"], t["l2"])).collect();
        assert_eq!(pairs, ["2/0", "2/1", "2/5", "4/0", "4/1", "4/5"]);
        assert_eq!(Search::default().trials(0), [Settings::new()]);
    }

    #[test]
    fn random_trials_keep_to_their_ranges_and_types() {
        let axes = ["depth=2..4", "learning_rate=0.001..1", "l2=0..1"];
        let trials = Search::new(&axes, Some(200)).unwrap().trials(7);
        let values =
            |name: &str| -> Vec<f64> { trials.iter().map(|t| t[name].parse().unwrap()).collect() };
        assert_eq!(trials.len(), 200);
        assert!(values("depth").iter().all(|depth| [2.0, 3.0, 4.0].contains(depth)));
        assert!(values("depth").contains(&4.0));
        assert!(values("l2").iter().any(|l2| l2.fract() > 0.0));
        let in_first_decade = values("learning-rate").iter().filter(|rate| **rate < 0.01).count();
        assert!((45..90).contains(&in_first_decade), "{in_first_decade}");
        assert_eq!(Search::new(&["depth=2..4"], Some(10)).unwrap().trials(0).len(), 3);
    }

    #[test]
    fn refusals_name_the_cause() {
        let refusal = |axis: &str| Search::new(&[axis], None).unwrap_err().to_string();
        assert!(refusal("depth").contains("depth=4,6,8"));
        assert!(refusal("dept=3").contains("did you mean \"depth\""));
        assert!(refusal("depth=0,3").contains("out of range"));
        assert!(refusal("depth=2..5").contains("--trials"));
        assert!(refusal("depth=5..2").contains("higher"));
        assert!(refusal("bins=16,32").contains("one ingest"));
    }
}
