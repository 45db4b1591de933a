//! Rows of panels, and saving them.

use std::path::Path;

use luxel_core::extend::ensure;
use luxel_core::{Result, Tensor};
use luxel_io::internal::{naming, replace};

use crate::Panel;
use crate::draw::Page;
use crate::formats::Format;
use crate::scene::Scene;

/// A panel's width and height as it is drawn. The picture is half as large.
const PANEL_SIZE: (u32, u32) = (1100, 800);
const PAIR_SIZE: (u32, u32) = (600, 520);

/// The most rows, and the most panels in a row. It bounds a picture's memory.
const MAX_SIDE: usize = 16;

/// Rows of panels.
#[derive(Clone, Debug)]
#[must_use]
pub struct Figure {
    rows: Vec<Vec<Panel>>,
    panel_size: (u32, u32),
}

impl Figure {
    /// Panels side by side.
    pub fn new(panels: impl IntoIterator<Item = Panel>) -> Self {
        Self { rows: Vec::new(), panel_size: PANEL_SIZE }.row(panels)
    }

    /// Adds a row below the others.
    pub fn row(mut self, panels: impl IntoIterator<Item = Panel>) -> Self {
        self.rows.push(panels.into_iter().collect());
        self
    }

    /// A pair plot, or corner plot: a histogram of each variable, and below it a scatter plot
    /// against each later one. The last axis of `draws` has the variables, and the others, such as
    /// chains and draws, are pooled.
    ///
    /// # Errors
    ///
    /// Unless there are 1 to 16 names, and `draws` is `[.., draws, names]`.
    #[doc(alias = "corner")]
    pub fn pairs(names: impl IntoIterator<Item = impl AsRef<str>>, draws: &Tensor) -> Result<Self> {
        let names: Vec<_> = names.into_iter().collect();
        let (count, shape) = (names.len(), draws.shape());
        ensure!(
            shape.len() >= 2 && shape.last() == Some(&count),
            Shape,
            "Figure::pairs: expected draws of shape [.., draws, {count}], with a column for each name, got {shape:?}"
        );
        ensure!(
            (1..=MAX_SIDE).contains(&count),
            Config,
            "Figure::pairs: expected 1 to {MAX_SIDE} variables, got {count}"
        );
        let pooled = draws.reshape([draws.len() / count, count]);
        let panel = |row: usize, column: usize| {
            let x = pooled.at(1, column);
            let x_label = if row + 1 == count { names[column].as_ref() } else { "" };
            if row == column {
                Panel::new(&names[row], x_label, "").histogram("", &x)
            } else {
                let y_label = if column == 0 { names[row].as_ref() } else { "" };
                Panel::new("", x_label, y_label).points("", &x, &pooled.at(1, row))
            }
        };
        let rows = (0..count).map(|row| (0..=row).map(|column| panel(row, column)).collect());
        Ok(Self { rows: rows.collect(), panel_size: PAIR_SIZE })
    }

    /// Draws the figure into a file, whose extension is `png` or `svg`. An error leaves an
    /// existing file as it was.
    ///
    /// # Errors
    ///
    /// | kind | cause |
    /// | --- | --- |
    /// | `Shape` | A series has the wrong shapes, or no elements. |
    /// | `NotFinite` | A series or a field has no value that its axes can show. |
    /// | `Config` | The extension is another, a panel is empty, a field's range is not valid, or the rows or a row's panels are not 1 to 16. |
    /// | `Io` | The folder is missing, or the file cannot be written. |
    /// | `Transform` | A tensor has no values, as inside a compiled function. |
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        naming(path, || {
            let bytes = Format::of(path)?.encode(&self.page()?)?;
            replace(path, |file| Ok(file.write_all(&bytes)?))
        })
    }

    fn page(&self) -> Result<Page<'_>> {
        let count = self.rows.len();
        ensure!(count <= MAX_SIDE, Config, "expected at most {MAX_SIDE} rows, got {count}");
        let mut rows = Vec::new();
        for (row, panels) in (1..).zip(&self.rows) {
            ensure!(
                (1..=MAX_SIDE).contains(&panels.len()),
                Config,
                "expected 1 to {MAX_SIDE} panels in row {row}, got {}",
                panels.len()
            );
            let scenes = (1..).zip(panels).map(|(column, panel)| {
                Scene::new(panel).map_err(|error| match panel.title.as_str() {
                    "" => error.during(format_args!("panel {column} of row {row}")),
                    title => error.during(format_args!("panel {title:?}")),
                })
            });
            rows.push(scenes.collect::<Result<_>>()?);
        }
        Ok(Page { rows, panel_size: self.panel_size })
    }
}
