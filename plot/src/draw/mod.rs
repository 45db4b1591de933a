//! Lays scenes out with plotters: their axes, colour bars and legends.

mod field;
mod marks;

use std::sync::Once;

use plotters::coord::Shift;
use plotters::prelude::*;

use crate::axis::Ticks;
use crate::scene::{Mark, Point, Scene};

pub const FONT: &str = "DejaVu Sans";
const TEXT: Font = (FONT, 32);
const TITLE: Font = (FONT, 38);
const MIN_FONT_SIZE: u32 = 16;

const DIGIT_WIDTH: u32 = 18;
const TICK_SIZE: u32 = 8;
const MARGIN: u32 = 30;
const TITLE_HEIGHT: u32 = 64;
const X_LABELS_HEIGHT: u32 = 90;
const COLOUR_BAR_WIDTH: u32 = 30;
const LEGEND_MARK_WIDTH: u32 = 40;

type Font = (&'static str, u32);
type Area<B> = DrawingArea<B, Shift>;
type Chart<'a, B> = ChartContext<'a, B, Cartesian2d<Ticks, Ticks>>;
type Drawn<B, T = ()> = Result<T, DrawingAreaErrorKind<<B as DrawingBackend>::ErrorType>>;

#[derive(Clone, Copy)]
pub enum Lines {
    Whole,
    /// In a bitmap, a thick path gets holes where it crosses itself.
    InSegments,
}

pub struct Page<'a> {
    pub rows: Vec<Vec<Scene<'a>>>,
    pub panel_size: (u32, u32),
}

impl Page<'_> {
    pub fn size(&self) -> (u32, u32) {
        let columns = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        (self.panel_size.0 * columns as u32, self.panel_size.1 * self.rows.len() as u32)
    }

    pub fn draw<B: DrawingBackend>(&self, whole: Area<B>, lines: Lines) -> Drawn<B> {
        static REGISTERED: Once = Once::new();
        // If this failed, drawing text would report it.
        REGISTERED.call_once(|| {
            _ = plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular());
        });
        whole.fill(&WHITE)?;
        let (width, height) = self.panel_size;
        for (row, scenes) in (0..).zip(&self.rows) {
            for (column, scene) in scenes.iter().enumerate() {
                // The axes of a column line up.
                let neighbours = self.rows.iter().filter_map(|scenes| scenes.get(column));
                let digits = neighbours.map(|scene| y_ticks(scene, height).longest_label()).max();
                let corner = (column as u32 * width, row * height);
                let area = whole.clone().shrink(corner, (width, height));
                draw_panel(scene, &area, digits.unwrap_or(0) * DIGIT_WIDTH + 70, lines)?;
            }
        }
        whole.present()
    }
}

fn y_ticks(scene: &Scene, height: u32) -> Ticks {
    Ticks::new(scene.panel.scales[1], scene.extents[1], height as usize / 100)
}

/// As many as fit side by side.
fn x_ticks(scene: &Scene, width: u32) -> Ticks {
    let ticks = |most: u32| Ticks::new(scene.panel.scales[0], scene.extents[0], most as usize);
    let fits = |&most: &u32| most * (ticks(most).longest_label() + 1) * DIGIT_WIDTH <= width;
    ticks((3..=8).rev().find(fits).unwrap_or(2))
}

fn draw_panel<B: DrawingBackend>(
    scene: &Scene,
    area: &Area<B>,
    y_labels_width: u32,
    lines: Lines,
) -> Drawn<B> {
    let (panel, (mut width, height)) = (scene.panel, area.dim_in_pixel());
    if let Some(field) = &scene.field {
        let ticks = Ticks::new(panel.colour_scale, field.colours, 6);
        width = width.saturating_sub(COLOUR_BAR_WIDTH + (ticks.longest_label() + 2) * DIGIT_WIDTH);
        let (_, right) = area.split_horizontally(width);
        draw_colour_bar(ticks, &right.margin(TITLE_HEIGHT, X_LABELS_HEIGHT + MARGIN, 0, 0))?;
    }
    let (area, _) = area.split_horizontally(width);
    let (top, area) = area.split_vertically(TITLE_HEIGHT);
    let inner_width = width.saturating_sub(y_labels_width + 2 * MARGIN);
    let inner_height = height - TITLE_HEIGHT - X_LABELS_HEIGHT - MARGIN;
    let title_font = fitting(&top, TITLE, [(&panel.title, inner_width + MARGIN)])?;
    top.margin(16, 0, y_labels_width, 0).titled(&panel.title, title_font)?;

    let axis_font =
        fitting(&area, TEXT, panel.axis_labels.iter().zip([inner_width, inner_height]))?;
    let mut chart = ChartBuilder::on(&area)
        .margin(MARGIN)
        .margin_top(0)
        .x_label_area_size(X_LABELS_HEIGHT)
        .y_label_area_size(y_labels_width)
        .build_cartesian_2d(x_ticks(scene, inner_width), y_ticks(scene, height))?;
    if let Some(field) = &scene.field {
        chart.draw_series(field::cells(scene, field))?;
    }
    chart
        .configure_mesh()
        .disable_mesh()
        .set_all_tick_mark_size(TICK_SIZE)
        .axis_style(BLACK.stroke_width(2))
        .label_style(TEXT)
        .axis_desc_style(axis_font)
        .x_desc(&panel.axis_labels[0])
        .y_desc(&panel.axis_labels[1])
        .draw()?;
    marks::draw(scene, &mut chart, lines)?;

    if panel.series.iter().any(|(label, _)| !label.is_empty()) {
        // Over a field, some marks are white.
        let background = if scene.field.is_some() { RGBColor(200, 200, 200) } else { WHITE };
        let room = inner_width.saturating_sub(LEGEND_MARK_WIDTH + MARGIN);
        let font = fitting(&area, TEXT, panel.series.iter().map(|(label, _)| (label, room)))?;
        chart
            .configure_series_labels()
            .position(emptiest_place(scene))
            .legend_area_size(LEGEND_MARK_WIDTH)
            .label_font(font)
            .background_style(background.mix(0.8))
            .draw()?;
    }
    Ok(())
}

/// The font, made smaller if some text would be longer than its room.
fn fitting<'a, B: DrawingBackend>(
    area: &Area<B>,
    font: Font,
    texts: impl IntoIterator<Item = (&'a String, u32)>,
) -> Drawn<B, Font> {
    let mut size = font.1;
    for (text, room) in texts {
        let (length, _) = area.estimate_text_size(text, &font.into())?;
        size = size.min(font.1 * room / length.max(1));
    }
    Ok((font.0, size.max(MIN_FONT_SIZE)))
}

fn draw_colour_bar<B: DrawingBackend>(ticks: Ticks, area: &Area<B>) -> Drawn<B> {
    let mut chart = ChartBuilder::on(area)
        .right_y_label_area_size(area.dim_in_pixel().0 - COLOUR_BAR_WIDTH)
        .build_cartesian_2d(Ticks(Vec::new()), ticks)?;
    chart.draw_series(field::colour_bar())?;
    chart.configure_mesh().disable_mesh().set_all_tick_mark_size(TICK_SIZE).label_style(TEXT).draw()
}

/// Where a legend hides the least.
fn emptiest_place(scene: &Scene) -> SeriesLabelPosition {
    use SeriesLabelPosition::*;
    let places = [
        (UpperRight, 0.85, 0.9),
        (UpperLeft, 0.15, 0.9),
        (UpperMiddle, 0.5, 0.9),
        (LowerRight, 0.85, 0.1),
        (LowerLeft, 0.15, 0.1),
        (MiddleRight, 0.85, 0.5),
    ];
    let hidden = |&(_, x, y): &(_, f64, f64)| {
        let points = scene.marks.iter().flat_map(Mark::points).map(|point| scene.shares(point));
        let drawn = points.chain(along_lines(scene));
        drawn.filter(|at| (at.0 - x).abs() < 0.15 && (at.1 - y).abs() < 0.1).count()
    };
    places.into_iter().min_by_key(hidden).map_or(UpperRight, |place| place.0)
}

/// Places between the points of each line, so that a legend avoids a long segment too.
fn along_lines<'a>(scene: &'a Scene) -> impl Iterator<Item = Point> + 'a {
    const SPACING: f64 = 0.05;
    let pieces = scene.marks.iter().flat_map(|mark| match mark {
        Mark::Line(pieces) => &pieces[..],
        _ => &[],
    });
    pieces.flat_map(|piece| piece.windows(2)).flat_map(|ends| {
        let (start, end) = (scene.shares(ends[0]), scene.shares(ends[1]));
        let (across, up) = (end.0 - start.0, end.1 - start.1);
        let parts = (across.hypot(up) / SPACING) as usize;
        let shares = (1..parts).map(move |part| part as f64 / parts as f64);
        shares.map(move |share| (start.0 + share * across, start.1 + share * up))
    })
}
