//! Columns that a file spells in another letter case, or with spaces around, than a model does.

use foldhash::{HashMap, HashSet};
use outgrow_schema::spelling::composed;

use crate::part::Found;

/// The name by which the table knows a column, by the name that its file has for it.
pub(crate) type Aliases = HashMap<String, String>;

fn folded(name: &str) -> String {
    composed(name.trim()).to_lowercase()
}

/// Each of `names` by its folded form, or `None` where several share it.
fn by_folded<'a>(names: impl Iterator<Item = &'a str>) -> HashMap<String, Option<&'a str>> {
    let mut found = HashMap::default();
    for name in names {
        found.entry(folded(name)).and_modify(|twin| *twin = None).or_insert(Some(name));
    }
    found
}

/// Pairs each `known` name that `columns` lack with the column that is spelled like it, where
/// neither has a rival.
pub(crate) fn find(columns: &[Found], known: &HashSet<&str>) -> Aliases {
    // Numbered features have one spelling, and there can be very many.
    let names = || columns.iter().filter(|found| !found.sparse).map(|found| &*found.name);
    let spare = by_folded(names().filter(|name| !known.contains(name)));
    if spare.is_empty() {
        return Aliases::default();
    }
    let present: HashSet<&str> = columns.iter().map(|found| &*found.name).collect();
    let lacking = known.iter().copied().filter(|name| !present.contains(name));
    let lacking = by_folded(lacking.filter(|name| spare.contains_key(&folded(name))));
    let pair = |(form, name): (String, Option<&str>)| Some((spare[&form]?.into(), name?.into()));
    lacking.into_iter().filter_map(pair).collect()
}
