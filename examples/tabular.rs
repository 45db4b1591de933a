//! Learns one column of a CSV file from the others.

#[path = "common/csv_options.rs"]
mod csv_options;

use std::collections::BTreeMap;
use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use luxel::io::csv::{Column, ColumnType, Table};
use luxel::prelude::*;

use csv_options::CsvOptions;

/// Learns one column of a CSV file from the others.
#[derive(Parser)]
struct Options {
    /// A CSV file with a header
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// The column to predict
    #[arg(long, value_name = "COLUMN")]
    target: String,
    /// What the target is [default: classes if it is text or a few integers]
    #[arg(long)]
    task: Option<Task>,
    /// A column to learn from, even if it looks like an index or identifiers; may be repeated
    #[arg(long, value_name = "COLUMN")]
    keep: Vec<String>,
    /// Decides the split and the initial weights
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    csv: CsvOptions,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Task {
    Classes,
    Number,
}

/// Fewer leave nothing to validate and to test on.
const MIN_ROWS: usize = 10;

/// More different integers than this are taken for a quantity.
const MAX_CLASSES: usize = 20;

/// The squares of larger numbers overflow when they are summed.
const MAX_VALUE: f64 = 1e150;

fn main() -> ExitCode {
    let outcome = run(&Options::parse()).inspect_err(|error| eprintln!("error: {error}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(options: &Options) -> Result<(), Box<dyn Error>> {
    let (table, features) = usable_part(&options.csv.read(&options.data)?, options)?;
    let columns = features.iter().map(|name| encoded(table.column(name)?));
    let x = concat(columns.collect::<Result<Vec<_>>>()?, 1);
    let (y, classes) = labels(table.column(&options.target)?, options.task)?;
    let is_class = classes.is_some();

    let mut rng = Rng::new(options.seed).with_dtype(F64);
    let (known, test) = split_samples(&shuffle_samples(&(x, y), &mut rng)?, 0.8)?;
    let (train, validation) = split_samples(&known, 0.8)?;
    // The scales come from the training rows alone, so that the others stay unseen.
    let [scale_x, scale_y] = [&train.0, &train.1.cast(F64)].map(standardiser);
    let batches = |(x, y): &(Tensor, Tensor)| {
        DataLoader::new(&(scale_x(x), if is_class { y.clone() } else { scale_y(y) }), 32)
    };

    let outputs = classes.unwrap_or(1);
    let model =
        chain![Dense::new(train.0.shape()[1], 32).activation(Gelu), Dense::new(32, outputs)];
    let (ps, st) = model.setup(&mut rng);
    let objective = supervised(move |y: &Tensor, target| match is_class {
        true => {
            Ok((cross_entropy(y, target)?, BTreeMap::from([("accuracy", accuracy(y, target)?)])))
        }
        false => Ok((mse(y, target)?, BTreeMap::new())),
    });
    let mut trainer = Trainer::new(model, ps, st, AdamW::new(3e-3), objective);
    let history = trainer
        .fit(&mut batches(&train)?.shuffle(rng), 300)
        .validate(batches(&validation)?)
        .stop_early(Plateau::new("val_loss", 15).min_change(1e-4))
        .run()?;
    let [train_rows, validation_rows, test_rows] =
        [&train, &validation, &test].map(|part| part.1.len());
    println!(
        "trained on {train_rows} rows for {} epochs, validated on {validation_rows}, and held out {test_rows}",
        history.epochs()
    );

    if is_class {
        let (_, scores) = trainer.evaluate(&(scale_x(&test.0), test.1))?;
        println!("held-out accuracy: {:.2}%", 100.0 * scores["accuracy"].item()?);
    } else {
        let y = scale_y(&test.1);
        let (error, _) = trainer.evaluate(&(scale_x(&test.0), y.clone()))?;
        let score = (1.0 - error / y.var(.., 0)).item()?;
        if !score.is_finite() || distinct(&y)?.len() < 2 {
            return Err("the held-out targets give no R²; try more rows or another --seed".into());
        }
        println!("held-out R²: {score:.3}");
    }
    Ok(())
}

/// The complete rows, and the names of the columns to learn from. It says what it leaves out.
fn usable_part(table: &Table, options: &Options) -> Result<(Table, Vec<String>), Box<dyn Error>> {
    table.notes().iter().for_each(|note| println!("note: {note}"));
    let target = table.column(&options.target)?.name();
    options.keep.iter().try_for_each(|name| table.column(name).map(drop))?;
    let mut features = Vec::new();
    for column in table.columns().iter().filter(|column| column.name() != target) {
        let name = column.name();
        if options.keep.iter().any(|kept| kept == name) {
            features.push(name.to_owned());
        } else if is_index(table, column)? {
            println!("left out the column {name:?}: it looks like a row index; --keep uses it");
        } else if 2 * table.incomplete_rows(&[name])?.len() > table.len() {
            println!("left out the column {name:?}: most of its values are missing");
        } else if column.categories().len() > (table.len() / 2).clamp(2, 1000) {
            println!("left out the column {name:?}: it has too many different texts to learn from");
        } else {
            features.push(name.to_owned());
        }
    }
    if features.is_empty() {
        return Err(format!("there is no column to learn {target:?} from").into());
    }
    let used = [&features[..], &[target.to_owned()]].concat();
    let (gaps, complete) = (table.incomplete_rows(&used)?, table.complete(&used)?);
    match gaps.len() {
        0 => println!("all {} rows are complete", table.len()),
        count @ ..=20 => println!(
            "dropped {count} incomplete rows of {}, for missing values: {gaps:?}",
            table.len()
        ),
        count => println!(
            "dropped {count} incomplete rows of {}, for missing values, first {:?}",
            table.len(),
            &gaps[..20]
        ),
    }
    if complete.len() < MIN_ROWS {
        return Err(format!(
            "there are {} complete rows, and at least {MIN_ROWS} are needed",
            complete.len()
        )
        .into());
    }
    used.iter().try_for_each(|name| check_range(&complete, name))?;
    Ok((complete, features))
}

/// An index gives the target away in a sorted file. pandas and R write theirs first, with no name.
fn is_index(table: &Table, column: &Column) -> Result<bool> {
    let name = column.name();
    let has_header = table.column("column_2").is_err();
    let is_unnamed = name == "column_1" && has_header || name.starts_with("Unnamed: ");
    if is_unnamed || column.column_type() == ColumnType::Category {
        return Ok(is_unnamed);
    }
    let values = distinct(&column.to_tensor()?)?;
    let counts_from =
        |first: usize| values.iter().copied().eq((first..first + table.len()).map(|n| n as f64));
    Ok(counts_from(0) || counts_from(1))
}

fn check_range(table: &Table, name: &str) -> Result<(), Box<dyn Error>> {
    let values = table.column(name)?.to_tensor()?.cast(F64).to_vec::<f64>()?;
    match values.iter().zip(table.row_numbers()).find(|(value, _)| value.abs() > MAX_VALUE) {
        None => Ok(()),
        Some((value, row)) => Err(format!(
            "row {row}, column {name:?}: {value:e} is too large to learn from; mend it, or mark it with --missing"
        ).into()),
    }
}

/// The target as codes, with the number of classes, or as a column of numbers.
fn labels(target: &Column, task: Option<Task>) -> Result<(Tensor, Option<usize>), Box<dyn Error>> {
    let (name, y) = (target.name(), target.to_tensor()?.cast(F64));
    let values = distinct(&y)?;
    let (count, is_text) = (values.len(), target.column_type() == ColumnType::Category);
    if count < 2 {
        return Err(format!("{name:?} has only one value, so there is nothing to learn").into());
    } else if is_text && task == Some(Task::Number) {
        return Err(format!("{name:?} holds text, so it cannot be learnt as a number").into());
    }
    let are_labels =
        count <= MAX_CLASSES.min(y.len() / 2) && values.iter().all(|x| x.fract() == 0.0);
    match task {
        Some(Task::Number) => return Ok((y.unsqueeze(1), None)),
        None if !is_text && !are_labels => {
            println!("learning {name:?} as a number; --task classes overrides this");
            return Ok((y.unsqueeze(1), None));
        }
        None if !is_text => println!(
            "learning {name:?} as {count} classes, as it has few different integers; --task number overrides this"
        ),
        _ => {}
    }
    let code = |y: f64| values.partition_point(|&value| value < y) as i64;
    let codes: Vec<_> = y.to_vec()?.into_iter().map(code).collect();
    Ok((Tensor::from_vec(codes, [y.len()])?, Some(count)))
}

/// The different values, in order.
fn distinct(x: &Tensor) -> Result<Vec<f64>> {
    let mut values = x.to_vec::<f64>()?;
    values.sort_by(f64::total_cmp);
    values.dedup();
    Ok(values)
}

/// Numbers as one column, and categories as one column each.
fn encoded(column: &Column) -> Result<Tensor> {
    match column.column_type() {
        ColumnType::Category => column.to_tensor()?.one_hot(column.categories().len(), F64),
        _ => Ok(column.to_tensor()?.unsqueeze(1)),
    }
}

/// The function that gives each column of `x` a mean of 0 and, unless it is constant, a deviation of 1.
fn standardiser(x: &Tensor) -> impl Fn(&Tensor) -> Tensor + use<> {
    let (mean, deviation) = (x.mean(0), x.std(0, 0));
    let is_constant = x.max(0).equal(x.min(0));
    move |x| (x - &mean) / is_constant.select(1.0, &deviation)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The features and the number of classes, for twelve rows below this header.
    fn plan(
        header: &str,
        row: fn(usize) -> String,
        flags: &str,
    ) -> Result<(Vec<String>, Option<usize>), Box<dyn Error>> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(
            &file,
            [header.into(), (0..12).map(row).collect::<Vec<_>>().join("\n")].join("\n"),
        )?;
        let start = ["", "--target", "y", "--data", file.path().to_str().unwrap()];
        let options = Options::parse_from(start.into_iter().chain(flags.split_whitespace()));
        let (table, features) = usable_part(&options.csv.read(&options.data)?, &options)?;
        Ok((features, labels(table.column("y")?, options.task)?.1))
    }

    #[test]
    fn a_bad_cell_is_named_and_an_option_settles_it() {
        let rows: [fn(usize) -> String; 3] = [
            |n| if n == 3 { "inf,1".into() } else { format!("{n}.5,{}", n % 2) },
            |n| if n == 3 { "1,-inf".into() } else { format!("{n}.5,{}", n % 2) },
            |n| if n == 3 { "?,1".into() } else { format!("{n}.5,{}", n % 2) },
        ];
        for (row, column) in rows.into_iter().zip(["x", "y", "x"]) {
            let error = plan("x,y", row, "").unwrap_err().to_string();
            assert!(error.contains(&format!("row 5, column {column:?}")), "{error}");
            let settled = plan("x,y", row, "--missing inf --missing -inf --missing ?");
            assert_eq!(settled.unwrap().1, Some(2));
        }
    }

    #[test]
    fn few_integers_are_classes_unless_the_task_is_set() {
        let few = |n| format!("{n}.5,{}", n % 3 * 10);
        let many = |n| format!("{n}.5,{n}");
        assert_eq!(plan("x,y", few, "").unwrap().1, Some(3));
        assert_eq!(plan("x,y", few, "--task number").unwrap().1, None);
        assert_eq!(plan("x,y", many, "").unwrap().1, None);
        assert_eq!(plan("x,y", many, "--task classes").unwrap().1, Some(12));
    }

    #[test]
    fn an_index_is_left_out_unless_it_is_kept() {
        let filtered = |n| format!("{},{n}.5,{}", 3 * n, n / 6);
        let shuffled = |n| format!("{},{n}.5,{}", 1 + 5 * n % 12, n / 6);
        assert_eq!(plan(",x,y", filtered, "").unwrap().0, ["x"]);
        assert_eq!(plan("Unnamed: 0,x,y", filtered, "").unwrap().0, ["x"]);
        assert_eq!(plan("age,x,y", filtered, "").unwrap().0, ["age", "x"]);
        assert_eq!(plan("id,x,y", shuffled, "").unwrap().0, ["x"]);
        assert_eq!(plan("id,x,y", shuffled, "--keep id").unwrap().0, ["id", "x"]);
    }
}
