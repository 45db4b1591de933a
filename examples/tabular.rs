//! Learns one column of a CSV file from the others.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use luxel::io::csv::{self, Column, ColumnType, Table};
use luxel::prelude::*;

/// Learns one column of a CSV file from the others: a class if it is text, and otherwise a number.
#[derive(Parser)]
struct Options {
    /// A CSV file with a header
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// The column to predict
    #[arg(long, value_name = "COLUMN")]
    target: String,
    /// Decides the split and the initial weights
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// Fewer leave nothing to validate and to test on.
const MIN_ROWS: usize = 10;

fn main() -> ExitCode {
    let outcome = run(&Options::parse()).inspect_err(|error| eprintln!("error: {error}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(options: &Options) -> Result<(), Box<dyn Error>> {
    let (table, features) = usable_part(&csv::read(&options.data)?, &options.target)?;
    let columns = features.iter().map(|name| encoded(table.column(name)?));
    let (x, target) =
        (concat(columns.collect::<Result<Vec<_>>>()?, 1), table.column(&options.target)?);
    let is_class = target.column_type() == ColumnType::Category;
    let y = if is_class { target.to_tensor()? } else { encoded(target)? };

    let mut rng = Rng::new(options.seed).with_dtype(F64);
    let (known, test) = split_samples(&shuffle_samples(&(x, y), &mut rng)?, 0.8)?;
    let (train, validation) = split_samples(&known, 0.8)?;
    // The scales come from the training rows alone, so that the others stay unseen.
    let [scale_x, scale_y] = [&train.0, &train.1.cast(F64)].map(standardiser);
    let batches = |(x, y): &(Tensor, Tensor)| {
        DataLoader::new(&(scale_x(x), if is_class { y.clone() } else { scale_y(y) }), 32)
    };

    let outputs = target.categories().len().max(1);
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
        println!("held-out R²: {:.3}", (1.0 - error / y.var(.., 0)).item()?);
    }
    Ok(())
}

/// The complete rows, and the names of the columns to learn from. It says what it leaves out.
fn usable_part(table: &Table, target: &str) -> Result<(Table, Vec<String>), Box<dyn Error>> {
    table.notes().iter().for_each(|note| println!("note: {note}"));
    let target = table.column(target)?.name();
    let mut features = Vec::new();
    for column in table.columns().iter().filter(|column| column.name() != target) {
        let name = column.name();
        if 2 * table.incomplete_rows(&[name])?.len() > table.len() {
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
    Ok((complete, features))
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
