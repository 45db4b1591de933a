//! Named columns, and tensors of them.

use std::collections::HashMap;

use luxel_core::{Error, ErrorKind, Result, Tensor, ensure};

use super::options::ColumnType;
use super::{cell_error, quoted};

pub const MISSING_CODE: i64 = -1;

/// Named columns of one length, each of numbers or of categories.
#[derive(Clone, Debug)]
pub struct Table {
    pub(super) columns: Vec<Column>,
    pub(super) positions: HashMap<String, usize>,
    pub(super) rows: Vec<usize>,
    pub(super) skipped: Vec<usize>,
    pub(super) notes: Vec<String>,
}

/// A column of a [`Table`].
#[derive(Clone, Debug)]
pub struct Column {
    pub(super) name: String,
    pub(super) values: Values,
}

#[derive(Clone, Debug)]
pub enum Values {
    Numbers(Vec<f64>),
    Categories { codes: Vec<i64>, names: Vec<String> },
}

impl Table {
    /// The number of rows of data.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are no rows of data.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The columns, in the file's order. Their names are distinct.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The column of this name.
    ///
    /// # Errors
    ///
    /// If there is none. The message lists the names.
    pub fn column(&self, name: &str) -> Result<&Column> {
        self.positions.get(name).map(|&position| &self.columns[position]).ok_or_else(|| {
            let names: Vec<_> = self.columns.iter().map(Column::name).collect();
            Error::new(ErrorKind::Structure, format!("{name:?} is not among the columns {names:?}"))
        })
    }

    /// For each row of data, its number in the file.
    pub fn row_numbers(&self) -> &[usize] {
        &self.rows
    }

    /// The numbers of the file's rows that are neither data nor the header: titles and empty rows.
    pub fn skipped_rows(&self) -> &[usize] {
        &self.skipped
    }

    /// What was skipped, renamed or assumed, and what looks like a mistake, as lines to show to a
    /// person. A clean file has none. The wording may change.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The numbers in the file of the rows that lack a value in any of these columns.
    ///
    /// # Errors
    ///
    /// If a name is not a column's.
    pub fn incomplete_rows(&self, names: &[impl AsRef<str>]) -> Result<Vec<usize>> {
        Ok(select(&self.rows, &self.gaps(names)?, true))
    }

    /// The table, with only the rows that have a value in all of these columns. Every column
    /// stays, and so do the categories and their codes.
    ///
    /// # Errors
    ///
    /// If a name is not a column's.
    pub fn complete(&self, names: &[impl AsRef<str>]) -> Result<Self> {
        let gaps = self.gaps(names)?;
        let shorten = |Column { name, values }: &Column| {
            let values = match values {
                Values::Numbers(numbers) => Values::Numbers(select(numbers, &gaps, false)),
                Values::Categories { codes, names } => {
                    Values::Categories { codes: select(codes, &gaps, false), names: names.clone() }
                }
            };
            Column { name: name.clone(), values }
        };
        Ok(Self {
            columns: self.columns.iter().map(shorten).collect(),
            positions: self.positions.clone(),
            rows: select(&self.rows, &gaps, false),
            skipped: self.skipped.clone(),
            notes: self.notes.clone(),
        })
    }

    /// These columns of numbers, as `f64` of shape `[rows, names]`.
    ///
    /// # Errors
    ///
    /// If a name is not that of a column of numbers. If a value is missing, with its row and
    /// column; [`complete`](Self::complete) and [`tensor_or`](Self::tensor_or) are the ways out.
    pub fn tensor(&self, names: &[impl AsRef<str>]) -> Result<Tensor> {
        let tensor = self.tensor_or(names, f64::NAN)?;
        names.iter().try_for_each(|name| self.check_complete(self.column(name.as_ref())?))?;
        Ok(tensor)
    }

    /// Like [`tensor`](Self::tensor), with `fill`, which may be NaN, for each missing value.
    ///
    /// # Errors
    ///
    /// If a name is not that of a column of numbers.
    pub fn tensor_or(&self, names: &[impl AsRef<str>], fill: f64) -> Result<Tensor> {
        let numbers = |name: &str| match &self.column(name)?.values {
            Values::Numbers(numbers) => Ok(numbers),
            Values::Categories { names, .. } => {
                let example = quoted(names.first().map_or("", String::as_str));
                let message = format!("column {name:?} holds text, such as {example}, not numbers");
                Err(Error::new(ErrorKind::DType, message))
            }
        };
        let columns =
            names.iter().map(|name| numbers(name.as_ref())).collect::<Result<Vec<_>>>()?;
        let mut values = Vec::with_capacity(self.len() * columns.len());
        for row in 0..self.len() {
            values.extend(columns.iter().map(|x| if x[row].is_nan() { fill } else { x[row] }));
        }
        Tensor::from_vec(values, [self.len(), columns.len()])
    }

    /// A column of categories, as `i64` of shape `[rows]`: indices into [`Column::categories`].
    ///
    /// # Errors
    ///
    /// If the name is not that of a column of categories. If a value is missing, with its row.
    pub fn codes(&self, name: &str) -> Result<Tensor> {
        let column = self.column(name)?;
        ensure!(
            column.column_type() == ColumnType::Category,
            DType,
            "column {name:?} holds numbers; set its type to read it as categories"
        );
        self.check_complete(column)?;
        column.to_tensor()
    }

    /// For each row, whether it lacks a value in any of these columns.
    fn gaps(&self, names: &[impl AsRef<str>]) -> Result<Vec<bool>> {
        let columns: Vec<_> =
            names.iter().map(|name| self.column(name.as_ref())).collect::<Result<_>>()?;
        Ok((0..self.len()).map(|row| columns.iter().any(|column| column.lacks(row))).collect())
    }

    fn check_complete(&self, column: &Column) -> Result<()> {
        let mut gaps = (0..self.len()).filter(|&row| column.lacks(row));
        let Some(first) = gaps.next() else { return Ok(()) };
        let cause = format!(
            "the value is missing ({} in this column); keep the complete rows, or fill the gaps",
            1 + gaps.count()
        );
        Err(cell_error(self.rows[first], &column.name, cause))
    }
}

impl Column {
    /// The name in the header, or one such as `column_3` or `mass_2` if it is absent or taken.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it holds numbers or categories. A column without any value holds numbers.
    pub fn column_type(&self) -> ColumnType {
        match self.values {
            Values::Numbers(_) => ColumnType::Number,
            Values::Categories { .. } => ColumnType::Category,
        }
    }

    /// The name of each code, sorted by code point. A column of numbers has none.
    pub fn categories(&self) -> &[String] {
        match &self.values {
            Values::Numbers(_) => &[],
            Values::Categories { names, .. } => names,
        }
    }

    /// All the values, as a vector with the missing ones marked: numbers as `f64` with NaN, and
    /// codes as `i64` with -1.
    ///
    /// # Errors
    ///
    /// If the tensor cannot be allocated.
    pub fn to_tensor(&self) -> Result<Tensor> {
        match &self.values {
            Values::Numbers(numbers) => Tensor::from_vec(numbers.clone(), [numbers.len()]),
            Values::Categories { codes, .. } => Tensor::from_vec(codes.clone(), [codes.len()]),
        }
    }

    fn lacks(&self, row: usize) -> bool {
        match &self.values {
            Values::Numbers(numbers) => numbers[row].is_nan(),
            Values::Categories { codes, .. } => codes[row] == MISSING_CODE,
        }
    }
}

fn select<T: Copy>(values: &[T], flags: &[bool], wanted: bool) -> Vec<T> {
    values.iter().zip(flags).filter(|(_, flag)| **flag == wanted).map(|(value, _)| *value).collect()
}
