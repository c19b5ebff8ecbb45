use outgrow_model::Tree;

use crate::table::{HILLS, hills, random, score, store, train, try_train};

/// The features on the way to each leaf.
fn paths(tree: &Tree, node: usize) -> Vec<Vec<u32>> {
    let Some(split) = &tree.nodes[node].split else { return vec![Vec::new()] };
    let below = [0, 1].into_iter().flat_map(|side| paths(tree, split.left as usize + side));
    below.map(|path| [path, vec![split.feature]].concat()).collect()
}

#[test]
fn predictions_follow_monotone_constraints() {
    let store = store(HILLS, &hills(3000));
    for (seed, extra) in
        ["", "objective=absolute", "max-leaves=7", "l1=3 row-fraction=0.5", "sample=0.2"]
            .into_iter()
            .enumerate()
    {
        let member = train(&store, &format!("trees=30 monotone=a:-1,d:+1 seed={seed} {extra}"));
        for row in hills(100) {
            for (feature, direction) in [(0, -1.0), (2, 1.0)] {
                let at = |value: i32| {
                    let mut row = row[..4].to_vec();
                    row[feature] = value.into();
                    direction * score(&member, &row)
                };
                assert!((0..40).map(at).is_sorted(), "{extra}");
            }
        }
        assert!(score(&member, &[9.0; 4]) > score(&member, &[30.0, 9.0, 9.0, 9.0]));
    }
}

#[test]
fn paths_stay_within_one_interaction_set() {
    let member = train(&store(HILLS, &hills(3000)), "trees=30 interactions=a,b;b,d");
    let paths: Vec<Vec<u32>> = member.trees.iter().flat_map(|tree| paths(tree, 0)).collect();
    let sets: [&[u32]; 3] = [&[0, 1], &[1, 2], &[3]];
    assert!(
        paths
            .iter()
            .all(|path| sets.iter().any(|set| path.iter().all(|feature| set.contains(feature))))
    );
    assert!(paths.iter().any(|path| path.contains(&1) && path.contains(&2)));
}

#[test]
fn trees_respect_their_limits() {
    let store = store(HILLS, &hills(3000));
    for seed in 0..8 {
        let [depth, leaves, rows] = [(0, 9.0), (1, 60.0), (2, 80.0)]
            .map(|(key, most)| 2 + (random(key, seed) * most) as usize);
        let member = train(
            &store,
            &format!(
                "trees=5 depth={depth} max-leaves={leaves} min-leaf-rows={rows} min-gain=0.5 max-step=1"
            ),
        );
        for tree in &member.trees {
            let paths = paths(tree, 0);
            assert!(
                (2..=leaves).contains(&paths.len()) && paths.iter().all(|path| path.len() <= depth)
            );
            assert!(
                tree.nodes.iter().all(|node| node.cover >= rows as f64 && node.value.abs() <= 0.1)
            );
            assert!(
                tree.nodes
                    .iter()
                    .filter_map(|node| node.split.as_ref())
                    .all(|split| split.gain > 0.5)
            );
        }
    }
}

#[test]
fn missing_values_go_the_way_that_fits() {
    for like in [0.0, 9.0] {
        let row = |row: usize| {
            if row % 11 == 10 {
                vec![f64::NAN, like]
            } else {
                vec![(row % 11) as f64, if row % 11 < 5 { 0.0 } else { 9.0 }]
            }
        };
        let member = train(
            &store("x,y", &(0..550).map(row).collect::<Vec<_>>()),
            "objective=squared trees=1 depth=1",
        );
        assert_eq!(score(&member, &[f64::NAN]), score(&member, &[like]));
        assert_ne!(score(&member, &[0.0]), score(&member, &[9.0]));
    }
}

#[test]
fn a_misspelt_feature_is_refused() {
    let refusal =
        try_train(&store("area,y", &[vec![1.0, 2.0]]), "monotone=aera:+1").unwrap_err().to_string();
    assert!(refusal.contains("--monotone") && refusal.contains("\"area\""), "{refusal}");
}
