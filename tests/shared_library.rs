//! The `shared_library` example, as its C and Python hosts and its page in the manual see it.

#[path = "../examples/shared_library/model.rs"]
mod model;

use std::path::{Path, PathBuf};
use std::process::Command;

use luxel::io::safetensors::{load_model, save_model};
use luxel::prelude::*;
use serde_json::Value;

use model::{INPUTS, OUTPUTS, model};

fn example(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/shared_library").join(file)
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// `cargo test` builds only the example's tests, so the library is built here.
fn built_library() -> PathBuf {
    let build = [
        "build",
        "--locked",
        "--example",
        "shared_library",
        "--message-format",
        "json-render-diagnostics",
    ];
    let messages = output_of(Command::new(env!("CARGO")).args(build));
    let mut messages = messages.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let library = messages.rfind(|message| message["target"]["name"] == "shared_library").unwrap();
    library["filenames"][0].as_str().unwrap().into()
}

/// Checks that a host saw each kind of failure, and then got the same bits as a `Predictor` gives.
#[track_caller]
fn assert_host_agrees(host: &mut Command, weights: &Path) -> Result<()> {
    let printed = output_of(host);
    let lines: Vec<_> = printed.lines().collect();
    let [argument, error, panic, results @ ..] = &lines[..] else { panic!("{printed}") };
    assert_eq!(*argument, "status 1: x has 3 numbers, but each sample has 2");
    assert!(error.starts_with("status 2: the file is truncated"), "{error}");
    assert!(panic.starts_with("status 3: ") && panic.contains("[2]"), "{panic}");

    let (ps, st) = luxel::template(&model(), &mut Rng::new(0).with_dtype(F64));
    let (ps, st) = load_model(weights, &ps, &st)?;
    let predictor = Predictor::new(model(), &ps, &st)?;
    assert_eq!(results.len(), 4, "{printed}");
    for line in results {
        let numbers: Vec<f64> = line.split(' ').filter_map(|word| word.parse().ok()).collect();
        let (x, found) = numbers.split_at(INPUTS);
        let mut y = [0.0; OUTPUTS];
        predictor.call_into(x, [1, INPUTS], &mut y)?;
        assert_eq!(found, y, "{line}");
    }
    Ok(())
}

#[test]
#[ignore = "needs cc and c++"]
fn the_c_host_gets_luxels_values_and_errors() -> Result<()> {
    let (library, folder) = (built_library(), tempfile::tempdir()?);
    let host = folder.path().join("host");
    for (compiler, language, standard) in [("cc", "c", "-std=c99"), ("c++", "c++", "-std=c++11")] {
        let mut build = Command::new(compiler);
        build.args([standard, "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-pthread"]);
        build.args(["-x", language]).arg(example("host.c")).args(["-x", "none"]).arg(&library);
        output_of(build.arg("-o").arg(&host));
        assert_host_agrees(&mut Command::new(&host), &example("weights.safetensors"))?;
    }
    Ok(())
}

#[test]
#[ignore = "needs python3"]
fn the_python_host_gets_luxels_values_and_errors() -> Result<()> {
    let mut host = Command::new("python3");
    host.arg(example("host.py")).arg(built_library());
    assert_host_agrees(&mut host, &example("weights.safetensors"))?;

    let weights = tempfile::NamedTempFile::new()?;
    let (ps, st) = model().setup(&mut Rng::new(1));
    save_model(&weights, &ps, &st)?;
    assert_host_agrees(host.arg("--weights").arg(weights.path()), weights.path())
}

#[test]
fn the_manual_quotes_the_example() -> Result<()> {
    let unindented = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let page = include_str!("../docs/shared-library.md");
    for (language, file) in
        [("rust,ignore", "status.rs"), ("c", "surrogate.h"), ("python", "host.py")]
    {
        let source = unindented(&std::fs::read_to_string(example(file))?);
        let blocks =
            page.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
        let quotes: Vec<_> = blocks.map(unindented).collect();
        assert!(!quotes.is_empty(), "the page quotes nothing from {file}");
        for quote in quotes {
            assert!(source.contains(&quote), "{file} does not have:\n{quote}");
        }
    }
    Ok(())
}
