//! Einsum's notation, and the paths of trees.

use std::collections::BTreeMap;

use luxel::Rng;
use luxel::prelude::*;
use proptest::prelude::*;

use crate::{config, soup};

/// The sum of products, one term at a time, for a notation of only letters, commas and an arrow.
fn by_terms(notation: &str, tensors: &[Tensor]) -> Option<Vec<f64>> {
    let notation = notation.replace(' ', "");
    let (inputs, output) = notation.split_once("->").filter(|_| !notation.contains('.'))?;
    let mut lens = BTreeMap::new();
    for (letter, &len) in
        inputs.split(',').zip(tensors).flat_map(|(letters, x)| letters.chars().zip(x.shape()))
    {
        // Broadcasting is left to the reference cases.
        (*lens.entry(letter).or_insert(len) == len).then_some(())?;
    }
    let values: Vec<_> = tensors.iter().map(|x| x.to_vec::<f64>().unwrap()).collect();
    let mut sums = vec![0.0; output.chars().map(|letter| lens[&letter]).product()];
    for mut term in 0..lens.values().product() {
        let mut at = lens.clone();
        at.values_mut().for_each(|len| (*len, term) = (term % *len, term / *len));
        let index = |letters: &str| {
            letters.chars().fold(0, |index, letter| index * lens[&letter] + at[&letter])
        };
        sums[index(output)] +=
            inputs.split(',').zip(&values).map(|(letters, x)| x[index(letters)]).product::<f64>();
    }
    Some(sums)
}

fn paths() -> impl Strategy<Value = String> {
    soup(&["a", "b", "0", ".", ".", "a.b", "é", " ", "\n"], 3)
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn einsum_specs(
        inputs in prop::collection::vec(soup(&["i", "i", "j", "j", "k", "K", "..."], 3), 1..4),
        end in soup(&["->", "->", "->", "i", "j", "k", "...", ".", "-", ">", ",", " ", "é", "1"], 3),
        lens in [0..4_usize, 1..4, 1..4, 1..3],
        odd_axis in 0..20_usize,
    ) {
        let (mut rng, mut axes) = (Rng::new(0).with_dtype(F64), 0..);
        let mut operand = |letters: &String| {
            let len = |letter| "ijk".find(letter).map_or(lens[3], |index| lens[index]) + usize::from(axes.next() == Some(odd_axis));
            let shape: Vec<_> = letters.replace("...", ".").chars().map(len).collect();
            (3.0 * rng.normal(shape)).round()
        };
        let (tensors, notation): (Vec<_>, _) = (inputs.iter().map(&mut operand).collect(), inputs.join(",") + &end);
        if let Ok(result) = einsum(&notation, &tensors) && let Some(sums) = by_terms(&notation, &tensors) {
            prop_assert_eq!(result.to_vec::<f64>().unwrap(), sums);
        }
    }

    #[test]
    fn paths_of_parameters(edits in prop::collection::vec((0..8, paths(), paths()), 0..8)) {
        let leaf = |value: f64| Tensor::from([value]);
        let mut ps = Params::new().with("a.a", leaf(1.0)).with("a.b", leaf(2.0)).with("b", leaf(3.0)).with("0.a", leaf(4.0));
        for (edit, path, other) in edits {
            let (before, is_valid) = (ps.clone(), !path.split('.').any(str::is_empty));
            let outcome = match edit {
                0 | 1 => ps.tie(&path, &other),
                2 => ps.freeze(&path),
                3 => ps.unfreeze(&path),
                _ => {
                    ps = match edit {
                        4 if is_valid => ps.with(&path, leaf(5.0)),
                        5 if is_valid => ps.with(&path, before.child(&other)),
                        6 => ps.child(&path),
                        _ => ps.without(&path),
                    };
                    Ok(())
                }
            };
            prop_assert!(outcome.is_ok() || ps == before);
            for (path, leaf) in ps.untied().named_leaves() {
                prop_assert_eq!(ps.get(&path), Ok(&leaf));
            }
            let text = serde_json::to_string(&ps)?;
            prop_assert_eq!(&serde_json::from_str::<Params>(&text)?, &ps);
        }
    }
}

#[test]
fn the_empty_path_is_the_whole_tree() -> Result<()> {
    let mut ps = Params::new().with("a.b", Tensor::from(1.0));
    ps.freeze("")?;
    assert!(ps.child("").is_frozen("a.b") && ps.child("") == ps);
    assert_eq!(Params::new().with("c", Tensor::from(2.0)).with("", ps.clone()), ps);
    assert_eq!(ps.without(""), Params::new());
    Ok(())
}
