//! Trees, parameters and state.

use std::collections::HashMap;

use luxel_core::{DType, ErrorKind, Mode, Params, State, Tensor, Tree};

#[derive(Clone, Tree)]
struct Model<T> {
    r#in: T,
    scales: HashMap<&'static str, Tensor>,
    pair: Pair,
    absent: Option<Tensor>,
    #[tree(skip)]
    name: String,
}

#[derive(Clone, Tree)]
struct Pair(Tensor, Vec<Tensor>);

fn params() -> Params {
    let layer =
        Params::new().with("weight", Tensor::from([[1.0, 2.0]])).with("bias", Tensor::from([3.0]));
    Params::new().with("z", layer).with("a.0.scale", Tensor::from(4.0))
}

fn paths(tree: &impl Tree) -> Vec<String> {
    tree.named_leaves().into_iter().map(|(path, _)| path).collect()
}

#[test]
fn a_derived_tree_names_its_leaves_and_carries_skipped_fields() {
    let one = Tensor::from(1.0);
    let model = Model {
        r#in: (params().child("a"), [one.clone()]),
        scales: HashMap::from([("y", one.clone()), ("x", one.clone())]),
        pair: Pair(one.clone(), vec![one]),
        absent: None,
        name: "kept".into(),
    };
    assert_eq!(
        paths(&model),
        ["in.0.0.scale", "in.1.0", "scales.x", "scales.y", "pair.0", "pair.1.0"]
    );
    let numbered = model.with_flat(&Tensor::arange(6).cast(DType::F32)).unwrap();
    assert_eq!((numbered.scales["y"].item().unwrap(), &*numbered.name), (3.0, "kept"));
}

#[test]
fn params_keep_their_order_and_clones_are_independent() {
    let (original, mut edited) = (params(), params());
    let clone = edited.clone();
    edited.insert("z.weight", Tensor::from(0.0));
    assert_eq!(paths(&edited), ["z.weight", "z.bias", "a.0.scale"]);
    edited.insert("a.0", Params::new());
    assert_eq!(paths(&edited), ["z.weight", "z.bias"]);
    assert_eq!(clone, original);
    assert!(original.child("nowhere").is_empty());
}

#[test]
fn a_missing_path_lists_those_that_exist() {
    let message = params().get("z.wieght").unwrap_err().to_string();
    assert_eq!(
        message,
        r#"there is no parameter "z.wieght" among ["z.weight", "z.bias", "a.0.scale"]"#
    );
}

#[test]
fn flattening_skips_integers_and_checks_its_input() {
    let tree = (params(), Tensor::arange(2));
    let flat = tree.to_flat().unwrap();
    assert_eq!(flat, Tensor::from([1.0, 2.0, 3.0, 4.0]));
    assert_eq!(tree.with_flat(&flat).unwrap(), tree);
    assert_eq!(
        tree.with_flat(&flat.slice(0, 1..)).unwrap_err().to_string(),
        "with_flat: expected shape [4], got [3]"
    );
    assert_eq!((params(), Tensor::from(1_f32)).to_flat().unwrap_err().kind(), ErrorKind::DType);
}

#[test]
fn zipping_names_the_first_difference() {
    let difference =
        |other: Params| params().zip_leaves(&other, |a, b| a + b).unwrap_err().to_string();
    assert_eq!(
        difference(params().with("b", Tensor::from(1.0))),
        r#""b" is in the second tree but not in the first tree"#
    );
    assert_eq!(
        difference(params().with("z.bias", Tensor::from(1.0))),
        r#""z.bias" is f64 [1] in the first tree but f64 [] in the second tree"#
    );
    let reordered = Params::new().with("a", params().child("a")).with("z", params().child("z"));
    assert!(difference(reordered).contains("different orders"));
}

#[test]
fn the_mode_reaches_every_child() {
    let st = State::new().with("norm.mean", Tensor::from(0.0)).with_mode(Mode::Test);
    assert_eq!([st.child("norm").mode(), st.child("stateless").mode()], [Mode::Test; 2]);
}

#[test]
fn a_summary_lists_each_tensor() {
    let expected =
        "z.weight   f64 [1, 2]\nz.bias     f64 [1]\na.0.scale  f64 []\n4 elements in 3 tensors";
    assert_eq!(params().to_string(), expected);
}

#[test]
fn serde_keeps_types_views_order_and_non_finite_values() {
    let st = State::new()
        .with("view", Tensor::from([[0.1_f32, 2.0], [3.0, 1e-45]]).transpose())
        .with("inner.odd", Tensor::from([f64::NAN, f64::NEG_INFINITY, -0.0, 0.1 + 0.2]))
        .with("key", Tensor::from(i64::MIN).broadcast_to([2]))
        .with("mask", Tensor::from([true]))
        .with("none", Tensor::zeros([0, 3], DType::U8))
        .with_mode(Mode::Test);
    let from_text: State =
        serde_json::from_str(&serde_json::to_value(&st).unwrap().to_string()).unwrap();
    let from_bytes: State = postcard::from_bytes(&postcard::to_stdvec(&st).unwrap()).unwrap();
    assert_eq!(format!("{from_text:?}"), format!("{st:?}"));
    assert_eq!(format!("{from_bytes:?}"), format!("{st:?}"));
}

#[test]
fn serde_refuses_what_would_lose_data() {
    let leaf = r#"{"shape": [], "values": {"f32": [1]}}"#;
    let deep = vec!["a"; 100_000].join(".");
    for (json, cause) in [
        (r#"[["w", {"shape": [3], "values": {"f32": [1]}}]]"#.to_owned(), "holds 3 values, got 1"),
        (format!(r#"[["w", {leaf}], ["w", {leaf}]]"#), "clashes"),
        (format!(r#"[["w", {leaf}], ["w.x", {leaf}]]"#), "clashes"),
        (format!(r#"[["w.x", {leaf}], ["w", {leaf}]]"#), "clashes"),
        (format!(r#"[["{deep}", {leaf}]]"#), "over 256 parts"),
    ] {
        let json = format!(r#"{{"tensors": {json}, "ties": [], "frozen": []}}"#);
        let message = serde_json::from_str::<Params>(&json).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn any_tree_is_restored_by_path_in_any_order() {
    let tree = (params(), luxel_core::Rng::new(5));
    let blank = tree.map_leaves(Tensor::zeros_like);
    let restored = blank.with_named_leaves(tree.named_leaves().into_iter().rev()).unwrap();
    assert_eq!(restored.leaves(), tree.leaves());
    let message =
        blank.with_named_leaves(tree.named_leaves().split_off(1)).unwrap_err().to_string();
    assert_eq!(message, r#""0.z.weight" is in the expected tree but not in what was given"#);
}

#[test]
fn serde_keeps_ties_and_freezes_and_refuses_false_ones() {
    let mut ps =
        ["a", "b", "c"].iter().fold(Params::new(), |ps, name| ps.with(name, Tensor::from(1.0)));
    ps.tie("a", "b").and(ps.freeze("c")).unwrap();
    let json = serde_json::to_value(&ps).unwrap();
    let read: Params = serde_json::from_value(json.clone()).unwrap();
    assert!(read == ps && read.leaves().len() == 2 && read.is_frozen("c"));
    for (field, lie) in
        [("ties", serde_json::json!([["b", "d"]])), ("frozen", serde_json::json!(["d"]))]
    {
        let mut json = json.clone();
        json[field] = lie;
        assert!(serde_json::from_value::<Params>(json).is_err(), "{field}");
    }
}
