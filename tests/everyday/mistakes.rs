//! A mistake's message names the function that was called.

use std::panic::{AssertUnwindSafe, catch_unwind};

use luxel::prelude::*;

#[test]
fn panics_name_the_function() {
    let (x, integers) = (Tensor::ones([2, 3], F32), Tensor::arange(3));
    let mistakes: [(&dyn Fn() -> Tensor, &str); 13] = [
        (&|| x.at(1, 3), "at: axis 1 of shape [2, 3] has no index 3"),
        (&|| x.roll(2, 1), "roll: shape [2, 3] has no axis 2"),
        (&|| x.repeat(2, 1), "repeat: shape [2, 3] has no axis 2"),
        (&|| x.tile([usize::MAX]), "tile: "),
        (&|| x.slice(0, ..0).argmin(0), "argmin: axis 0 of shape [0, 3] is empty"),
        (&|| x.searchsorted(&x), "searchsorted: expected a sorted vector"),
        (&|| integers.searchsorted_right(&x), "searchsorted_right: cannot mix"),
        (&|| x.remainder(&integers), "remainder: cannot mix"),
        (&|| integers.remainder(0.0), "remainder: cannot divide integers by 0"),
        (&|| Tensor::zeros(x.dims::<3>(), F32), "dims: expected 3 axes, got shape [2, 3]"),
        (&|| Rng::new(0).randint([1], 4..4), "randint: the range 4..4 is empty"),
        (&|| x.softmax(usize::MAX), "for -1, write `x.rank() - 1`"),
        (&|| x.sum(-2_isize as usize), "for -2, write `x.rank() - 2`"),
    ];
    for (mistake, expected) in mistakes {
        let payload = catch_unwind(AssertUnwindSafe(mistake)).unwrap_err();
        let message = payload.downcast_ref::<String>().map(String::as_str);
        let message = message.or(payload.downcast_ref::<&str>().copied()).unwrap();
        assert!(message.contains(expected), "{message}");
    }
}

/// The compiler answers `-1` by suggesting `usize::MAX`.
#[test]
fn a_negative_axis_is_told_what_to_write() {
    let (x, index, minus_one) = (Tensor::ones([2, 2], F32), Tensor::zeros([2, 2], I64), usize::MAX);
    let (row, last) = (index.at(0, 0), "`x.rank() - 1`");
    type Mistake<'a> = &'a dyn Fn() -> Result<Tensor>;
    let mistakes: [(Mistake, &str, &str); 14] = [
        (&|| Ok(concat([&x, &x], minus_one)), "concat", last),
        (&|| Ok(x.flatten_from(minus_one)), "flatten_from", last),
        (&|| Ok(x.permute([0, minus_one])), "permute", last),
        (&|| Ok(x.flip([minus_one])), "flip", last),
        (&|| Ok(x.argsort(minus_one)), "argsort", last),
        (&|| x.gather(minus_one, &index), "gather", last),
        (&|| x.index_select(minus_one, &row), "index_select", last),
        (&|| x.scatter_add(minus_one, &index, &x), "scatter_add", last),
        (&|| x.dynamic_slice(minus_one, &row.at(0, 0), 1), "dynamic_slice", last),
        (&|| luxel::graph::index_add(&x, minus_one, &row, &x), "index_add", last),
        (&|| functional::glu(&x, minus_one), "glu", last),
        (&|| Ok(x.unsqueeze(minus_one)), "unsqueeze", "`x.rank()`"),
        (&|| Ok(stack([&x, &x], minus_one)), "stack", "`x.rank()`"),
        (&|| Ok(x.at(1, minus_one)), "at", "`x.shape()[1] - 1`"),
    ];
    for (mistake, name, advice) in mistakes {
        let message = match catch_unwind(AssertUnwindSafe(mistake)) {
            Ok(result) => result.unwrap_err().to_string(),
            Err(payload) => *payload.downcast::<String>().unwrap(),
        };
        assert!(message.starts_with(&format!("{name}: ")) && message.contains(advice), "{message}");
    }
}

#[test]
fn an_index_out_of_range_names_the_function_that_was_called() {
    let (x, index) = (Tensor::from([1.0, 2.0, 3.0]), Tensor::from([3_i64]));
    for (name, result) in [
        ("dynamic_slice", x.dynamic_slice(0, &Tensor::from(2_i64), 2)),
        ("update_slice", x.update_slice(0, &index, &Tensor::from([0.0]))),
        ("index_select", x.index_select(0, &index)),
        ("one_hot", index.one_hot(3, F32)),
        ("gather", x.gather(0, &index)),
    ] {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), luxel::ErrorKind::Index);
        let expected = format!("{name}: index 3 is out of range for axis 0, of length 3");
        assert_eq!(error.to_string(), expected);
    }
}

#[test]
fn a_summary_counts_one_in_the_singular() {
    let model = Dense::new(1, 1).without_bias();
    let (ps, st) = model.setup(&mut Rng::new(0));
    let text = luxel::summary(&model, &ps, &st);
    assert!(text.ends_with("1 parameter, of which 0 are frozen; 0 values of state"), "{text}");
}

#[test]
fn training_on_a_vector_names_no_transform() {
    let (f, x) = (|x: &Tensor, (): &()| Ok(x.square()), Tensor::from([1.0, 2.0]));
    let error = Trainer::from_loss(x, Adam::new(0.1), f).step(&()).unwrap_err();
    assert!(error.to_string().starts_with("the loss must be a scalar"), "{error}");
}

#[test]
fn a_transform_of_a_vector_names_itself() {
    let (f, x) = (|x: &Tensor| Ok(x.square()), Tensor::from([1.0, 2.0]));
    let errors = [
        ("grad", grad(f, &x).err()),
        ("value_and_grad", value_and_grad(|x| Ok((f(x)?, ())), &x).err()),
        ("hessian", hessian(f, &x).err()),
        ("tree_hessian", tree_hessian(f, &x).err()),
        ("hvp", hvp(f, &x, &x).err()),
        ("hvp", hvp(|x| Ok(x.sum(..)), &x, &x.at(0, 0)).err()),
    ];
    for (name, error) in errors {
        let message = error.unwrap().to_string();
        assert!(message.starts_with(&format!("{name}: ")), "{message}");
    }
}
