//! A plain learner in `f64`, on raw values, that the real one must agree with.

use crate::table::{HILLS, hills, random, score, store, train, try_train};

const L2: f64 = 1.0;
const MIN_ROWS: usize = 20;

fn strength(rows: &[usize], derivatives: &[[f64; 2]]) -> (f64, f64) {
    let [gradient, hessian] =
        [0, 1].map(|which| rows.iter().map(|row| derivatives[*row][which]).sum::<f64>());
    (-gradient / (hessian + L2), gradient * gradient / (hessian + L2))
}

/// Grows a tree by trying every threshold, and adds its leaves to `scores`.
fn grow(
    table: &[Vec<f64>],
    rows: &[usize],
    derivatives: &[[f64; 2]],
    depth: usize,
    scores: &mut [f64],
) {
    let (value, unsplit) = strength(rows, derivatives);
    let mut best = (unsplit, None);
    for (feature, threshold, missing_left) in
        (0..4 * 40 * 2).filter(|_| depth > 0).map(|n| (n / 80, (n / 2 % 40) as f64, n % 2 == 1))
    {
        let goes_left = |row: &&usize| {
            table[**row][feature] <= threshold || missing_left && table[**row][feature].is_nan()
        };
        let (left, right): (Vec<usize>, Vec<usize>) = rows.iter().partition(goes_left);
        let gain = strength(&left, derivatives).1 + strength(&right, derivatives).1;
        if left.len().min(right.len()) >= MIN_ROWS && gain > best.0 {
            best = (gain, Some([left, right]));
        }
    }
    match best.1 {
        Some(sides) => {
            sides.iter().for_each(|side| grow(table, side, derivatives, depth - 1, scores))
        }
        None => rows.iter().for_each(|row| scores[*row] += 0.3 * value),
    }
}

fn compare(table: &[Vec<f64>], base: f64, derive: impl Fn(f64, f64) -> [f64; 2]) {
    let (store, all) = (store(HILLS, table), (0..table.len()).collect::<Vec<_>>());
    let mut scores = vec![base; table.len()];
    for trees in 1..=4 {
        let derivatives: Vec<[f64; 2]> =
            table.iter().zip(&scores).map(|(row, score)| derive(row[4], *score)).collect();
        grow(table, &all, &derivatives, 3, &mut scores);
        let member = train(
            &store,
            &format!(
                "trees={trees} depth=3 learning-rate=0.3 l2={L2} min-leaf-rows={MIN_ROWS} shrinkage=0"
            ),
        );
        // Rounding moves a leaf by about a thousandth, and may tip a near tie between two splits.
        let close = table
            .iter()
            .zip(&scores)
            .filter(|(row, expected)| (score(&member, &row[..4]) - **expected).abs() < 2e-3)
            .count();
        assert!(close * 100 >= table.len() * 97, "{close} rows agree after {trees} trees");
    }
}

#[test]
fn squared_error_agrees() {
    let table = hills(3000);
    compare(&table, table.iter().map(|row| row[4]).sum::<f64>() / 3000.0, |label, score| {
        [score - label, 1.0]
    });
}

#[test]
fn log_loss_agrees() {
    let mut table = hills(3000);
    table
        .iter_mut()
        .zip(0..)
        .for_each(|(row, index)| row[4] = f64::from(row[4] > 6.0 * random(9, index) - 1.0));
    let share = table.iter().map(|row| row[4]).sum::<f64>() / 3000.0;
    compare(&table, (share / (1.0 - share)).ln(), |label, score| {
        let chance = 1.0 / (1.0 + (-score).exp());
        [chance - label, chance * (1.0 - chance)]
    });
}

#[test]
fn the_reported_metric_is_that_of_the_model_on_raw_rows() {
    let table = hills(40_000);
    for settings in ["trees=10", "trees=10 max-leaves=9 row-fraction=0.5", "trees=10 sample=0.2"] {
        let trained = try_train(&store(HILLS, &table), settings).unwrap();
        let squares: f64 =
            table.iter().map(|row| (score(&trained.member, &row[..4]) - row[4]).powi(2)).sum();
        assert!(((squares / 40_000.0).sqrt() - trained.train[0].value).abs() < 1e-9, "{settings}");
    }
}
