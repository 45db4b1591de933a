//! The book's programs all run, and its error messages are the real ones.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use luxel::io::{csv, safetensors};
use luxel::prelude::*;

/// The name and the text of each page.
fn pages() -> Result<Vec<(String, String)>> {
    let mut pages = Vec::new();
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    for entry in walkdir::WalkDir::new(&docs) {
        let path = entry.map_err(std::io::Error::from)?.into_path();
        let name = path.strip_prefix(&docs).unwrap().to_string_lossy().replace('\\', "/");
        if name.ends_with(".md") && name != "SUMMARY.md" {
            pages.push((name, std::fs::read_to_string(path)?));
        }
    }
    assert!(!pages.is_empty());
    Ok(pages)
}

/// The language and the contents of each fenced block.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.split_once('\n')).map(|(info, text)| (info.trim(), text.trim()))
}

#[test]
fn every_page_is_in_the_contents_and_is_a_doctest() -> Result<()> {
    let (contents, library) = (include_str!("../docs/SUMMARY.md"), include_str!("../src/lib.rs"));
    for (name, _) in pages()? {
        assert!(contents.contains(&format!("]({name})")), "add {name} to docs/SUMMARY.md");
        let attribute = format!("#[doc = include_str!(\"../docs/{name}\")]");
        assert!(
            library.lines().any(|line| line.trim() == attribute),
            "add {name} to `mod manual` in src/lib.rs"
        );
    }
    Ok(())
}

#[test]
fn no_program_is_skipped() -> Result<()> {
    for (name, page) in pages()? {
        for (info, _) in blocks(&page) {
            // `tests/shared_library.rs` compares this excerpt with the example that it quotes.
            let is_excerpt = name == "shared-library.md" && info == "rust,ignore";
            let is_skipped = info.contains("ignore") || info.contains("no_run");
            assert!(!is_skipped || is_excerpt, "{name} has a block marked `{info}`");
        }
    }
    Ok(())
}

fn error<T>(outcome: Result<T>) -> String {
    outcome.err().expect("the mistake gave no error").to_string()
}

fn panic_message(mistake: impl FnOnce() -> Tensor) -> String {
    *catch_unwind(AssertUnwindSafe(mistake)).unwrap_err().downcast().unwrap()
}

/// Makes each mistake of `docs/errors.md`, in the page's order.
fn messages() -> Result<Vec<String>> {
    let ones = |shape: &[usize]| Tensor::ones(shape, F32);
    let one = &Tensor::from(1.0);
    let model = mlp([3, 8, 1], Tanh);
    let (ps, st) = model.setup(&mut Rng::new(0));
    let (wider, _) = mlp([3, 16, 1], Tanh).setup(&mut Rng::new(0));
    let file = safetensors::SaveOptions::new().save_to_bytes(&ps)?;
    let step = |loss: fn(&Tensor) -> Tensor| {
        let ps = Params::new().with("w", Tensor::from(0.0));
        Trainer::from_loss(ps, Adam::new(0.1), move |ps, ()| Ok(loss(&ps["w"]))).step(&())
    };
    let solve = |solver: Solver, field: fn(&Tensor) -> Tensor| {
        let ode = Ode::new(solver, move |_, y: &Tensor, (): &()| Ok(field(y)));
        ode.solve_final(one, &(), [0.0, 2.0])
    };
    let adjoint =
        Ode::new(Solver::adaptive(Tsit5).adjoint(), |_, y: &Tensor, rate: &Tensor| Ok(rate * y));
    let grow = |x: &Tensor| Ok((concat([x, x], 0), ()));

    Ok(vec![
        panic_message(|| ones(&[4, 3]) + ones(&[4])),
        error(model.apply(&ones(&[4, 2]), &ps, &st)),
        error(mse(&ones(&[4, 1]), &ones(&[4]))),
        panic_message(|| ones(&[4]) * one),
        error(model.apply(&Tensor::ones([4, 3], F64), &ps, &st)),
        error(cross_entropy(&ones(&[2, 3]), &Tensor::from([1_i64, 3]))),
        error(compile(|x: &Tensor| Ok(x * x.item()?)).call(one)),
        error(jvp(|rate| adjoint.solve_final(one, rate, [0.0, 1.0]), one, one)),
        error(grad(|x| Ok(x.square()), &ones(&[4]))),
        error(derivatives::<2, _>(|x| Ok(x.square()), &ones(&[4, 2]))),
        error(luxel::scan_steps(grow, &ones(&[1]), 3)),
        error(step(|_| Tensor::from(1.0))),
        error(step(|w| w.log())),
        error(step(|w| w.sqrt())),
        error(solve(Solver::adaptive(Tsit5), |y| y.square())),
        error(solve(Solver::adaptive(Tsit5).max_steps(100), |y| -1e6 * y)),
        error(ones(&[2, 2]).inverse()),
        error(safetensors::LoadOptions::new().load_from_bytes(&file, &wider)),
        error(csv::read_from("site,depth\nA,1.5\nB,n.d.\n".as_bytes())),
    ])
}

#[test]
fn the_page_of_errors_quotes_the_real_messages() -> Result<()> {
    let unwrapped = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let page = include_str!("../docs/errors.md");
    let quotes: Vec<_> = blocks(page).filter(|(info, _)| *info == "text").collect();
    let messages = messages()?;
    assert_eq!(quotes.len(), messages.len(), "{messages:#?}");
    for ((_, quote), message) in quotes.iter().zip(&messages) {
        // An ellipsis stands for a part that varies.
        for part in quote.split('…') {
            assert!(unwrapped(message).contains(&unwrapped(part)), "{quote}\nis now\n{message}");
        }
    }
    Ok(())
}
