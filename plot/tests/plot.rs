//! What the pictures show, and what bad input gives.

use std::fs;
use std::io::{Cursor, ErrorKind as IoKind};

use luxel_core::{DType, Error, ErrorKind, Rng, Tensor};
use luxel_plot::{Figure, Panel};

const BLUE: [u8; 3] = [0, 114, 178];
const LOWEST_COLOUR: [u8; 3] = [68, 1, 84];
const HIGHEST_COLOUR: [u8; 3] = [254, 232, 37];

fn vector<const N: usize>(values: [f64; N]) -> Tensor {
    Tensor::from(values)
}

fn axes() -> Panel {
    Panel::new("Title", "x", "y")
}

fn saved(figure: &Figure, name: &str) -> Result<Vec<u8>, Error> {
    let folder = tempfile::tempdir()?;
    figure.save(folder.path().join(name))?;
    Ok(fs::read(folder.path().join(name))?)
}

fn error_of(panel: Panel) -> Error {
    saved(&Figure::new([panel]), "plot.svg").unwrap_err()
}

struct Svg(String);

impl Svg {
    fn of(panel: Panel) -> Self {
        Self::of_figure(&Figure::new([panel]))
    }

    fn of_figure(figure: &Figure) -> Self {
        Self(String::from_utf8(saved(figure, "plot.svg").unwrap()).unwrap())
    }

    fn each<T>(&self, tag: &str, read: impl Fn(roxmltree::Node) -> Option<T>) -> Vec<T> {
        let document = roxmltree::Document::parse(&self.0).unwrap();
        document.descendants().filter(|node| node.has_tag_name(tag)).filter_map(read).collect()
    }

    fn texts(&self) -> Vec<String> {
        self.each("text", |node| Some(node.text()?.trim().to_owned()))
    }

    fn assert_has(&self, wanted: &[&str]) {
        let texts = self.texts();
        assert!(wanted.iter().all(|text| texts.contains(&text.to_string())), "{texts:?}");
    }

    /// The vertices of the lines or the polygons that have the first colour.
    fn paths(&self, tag: &str, paint: &str) -> Vec<Vec<[f64; 2]>> {
        let vertex = |text: &str| {
            let (x, y) = text.split_once(',').unwrap();
            [x, y].map(|number| number.parse().unwrap())
        };
        self.each(tag, |node| {
            let vertices = node.attribute("points")?.split_whitespace().map(vertex);
            (node.attribute(paint)? == "#0072B2").then(|| vertices.collect())
        })
    }

    fn lines(&self) -> Vec<Vec<[f64; 2]>> {
        self.paths("polyline", "stroke")
    }

    fn bar_heights(&self) -> Vec<f64> {
        self.each("rect", |node| {
            (node.attribute("fill")? == "#0072B2")
                .then_some(node.attribute("height")?.parse().ok()?)
        })
    }
}

struct Png {
    size: (u32, u32),
    pixels: Vec<u8>,
}

impl Png {
    fn of(figure: &Figure) -> Self {
        let bytes = Cursor::new(saved(figure, "plot.PNG").unwrap());
        let mut reader = png::Decoder::new(bytes).read_info().unwrap();
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        let frame = reader.next_frame(&mut pixels).unwrap();
        Self { size: (frame.width, frame.height), pixels }
    }

    fn at(&self, x: u32, y: u32) -> &[u8] {
        &self.pixels[3 * (y * self.size.0 + x) as usize..][..3]
    }
}

#[test]
fn a_geometric_decay_is_straight_on_a_log_axis() {
    let (x, y) = (vector([0.0, 1.0, 2.0, 3.0]), vector([1.0, 1e-2, 1e-4, 1e-6]));
    let svg = Svg::of(axes().line("", &x, &y).log_y());
    let line = &svg.lines()[0];
    assert_eq!(line.len(), 4);
    for three in line.windows(3) {
        assert!(three[1][1] > three[0][1] + 100.0);
        assert!((three[0][1] - 2.0 * three[1][1] + three[2][1]).abs() <= 2.0, "{line:?}");
    }
    svg.assert_has(&["1e-6", "1e-3", "1e0"]);
}

#[test]
fn a_tick_stands_where_its_value_is_drawn() {
    let svg = Svg::of(axes().line("", &vector([10.0, 30.0, 70.0]), &vector([0.1, 0.3, 0.7])));
    let place = |label: &str, axis: &str| -> f64 {
        let read = |node: roxmltree::Node| {
            (node.text()?.trim() == label).then_some(node.attribute(axis)?.parse().ok()?)
        };
        svg.each("text", read)[0]
    };
    assert_eq!(svg.lines()[0][1], [place("30", "x"), place("0.3", "y")]);
}

#[test]
fn values_that_cannot_be_shown_leave_gaps() {
    let y = vector([1.0, 2.0, f64::NAN, 3.0, 4.0, 0.0, 5.0, 6.0, f64::INFINITY, -1.0, 7.0]);
    let panel = axes().line("", &Tensor::arange(11), &y);
    let lengths = |svg: &Svg| svg.lines().iter().map(Vec::len).collect::<Vec<_>>();
    assert_eq!(lengths(&Svg::of(panel.clone())), [2, 5, 2]);
    let logarithmic = Svg::of(panel.log_y());
    assert_eq!(lengths(&logarithmic), [2, 2, 2]);
    assert_eq!(logarithmic.each("circle", |_| Some(())).len(), 1, "the last point is alone");
}

#[test]
fn a_long_line_is_thinned_and_keeps_its_spike() {
    let mut y = vec![0.0; 50_000];
    y[12_345] = 1.0;
    let svg = Svg::of(axes().line("", &Tensor::arange(y.len()), &Tensor::from(y)));
    let heights: Vec<_> = svg.lines()[0].iter().map(|vertex| vertex[1]).collect();
    assert!(heights.len() < 1200);
    assert_eq!(heights.iter().filter(|&&height| height < heights[0] - 500.0).count(), 1);
}

#[test]
fn a_band_reaches_the_bottom_of_a_log_axis() {
    let [x, lower, upper] = [[0.0, 1.0], [1.0, -1.0], [10.0, 100.0]].map(vector);
    let outline = &Svg::of(axes().band("", &x, &lower, &upper).log_y()).paths("polygon", "fill")[0];
    let [start, below, highest, above] = outline[..] else { panic!("{outline:?}") };
    assert!(below[1] > start[1] && start[1] > above[1] && above[1] > highest[1]);
}

#[test]
fn a_histogram_shows_densities() {
    // There are four bins of width 2, with 4, 0, 1 and 3 of the values.
    let values = vector([0.0, 0.0, 1.0, 1.0, 5.0, 7.0, 8.0, 8.0, f64::NAN]);
    let svg = Svg::of(axes().histogram("", &values));
    let heights = svg.bar_heights();
    assert_eq!(heights.len(), 3);
    assert!((heights[0] / heights[1] - 4.0).abs() < 0.05, "{heights:?}");
    assert!((heights[2] / heights[1] - 3.0).abs() < 0.05, "{heights:?}");
    svg.assert_has(&["0.25"]);
    assert!(!svg.texts().contains(&"0.30".to_owned()));
}

#[test]
fn a_histogram_of_evenly_spread_integers_is_flat() {
    // Rice's rule alone gives 20 and 15 bins, which these integers would fill unevenly.
    for (numbers, repeats, bins) in [(6, 160, 6), (40, 10, 14)] {
        let heights =
            Svg::of(axes().histogram("", &Tensor::arange(numbers).tile([repeats]))).bar_heights();
        assert_eq!(heights.len(), bins);
        assert!(heights[..bins - 1].iter().all(|&height| height == heights[0]), "{heights:?}");
    }
    for values in [Tensor::from([7_i64]), Tensor::from([i64::MIN, i64::MAX]), [true, false].into()]
    {
        assert_eq!(Svg::of(axes().histogram("", &values)).bar_heights().len(), values.len());
    }
}

#[test]
fn a_legend_avoids_a_line_between_its_points() {
    let x = vector([0.0, 1.0]);
    let svg =
        Svg::of(axes().line("top", &x, &vector([1.0, 1.0])).line("", &x, &vector([0.0, 0.0])));
    let heights = svg.each("text", |node| {
        (node.text()?.trim() == "top").then_some(node.attribute("y")?.parse::<f64>().ok()?)
    });
    assert!((250.0..450.0).contains(&heights[0]), "{heights:?}");
}

#[test]
fn a_field_has_its_first_axis_along_x_and_a_colour_bar() {
    let values = Tensor::from([[100.0, f64::NAN], [700.0, 100.0]]);
    let panel = axes().field(&values, [0.0, 1.0], [0.0, 1.0]);
    let png = Png::of(&Figure::new([panel.clone()]));
    assert_eq!(png.at(150, 280), LOWEST_COLOUR);
    assert_eq!(png.at(400, 280), HIGHEST_COLOUR);
    assert_eq!(png.at(150, 100), [255; 3]);
    Svg::of(panel).assert_has(&["100", "400", "700"]);

    let reversed = Png::of(&Figure::new([axes().field(&values, [1.0, 0.0], [0.0, 1.0])]));
    assert_eq!(reversed.at(150, 280), HIGHEST_COLOUR);
    let errors = axes().field(&Tensor::from([[1e-9, 0.0, 1e-5]]), [0.0, 1.0], [0.0, 1.0]);
    Svg::of(errors.log_colour()).assert_has(&["1e-9", "1e-7", "1e-5"]);
}

#[test]
fn rows_may_differ_in_length() {
    let dot = axes().points("", &vector([1.0]), &vector([1.0]));
    let png = Png::of(&Figure::new([dot.clone(), dot.clone()]).row([dot]));
    assert_eq!(png.size, (1100, 800));
    let has_dot = |(left, top): (u32, u32)| {
        (left..left + 550).any(|x| (top..top + 400).any(|y| png.at(x, y) == BLUE))
    };
    assert_eq!([(0, 0), (550, 0), (0, 400), (550, 400)].map(has_dot), [true, true, true, false]);
}

#[test]
fn a_pair_plot_pools_the_chains() {
    let draws = Rng::new(0).normal([2, 4, 3]);
    let svg = Svg::of_figure(&Figure::pairs(["α", "β", "γ"], &draws).unwrap());
    assert_eq!(svg.each("circle", |_| Some(())).len(), 3 * 8);
    assert!(svg.bar_heights().len() >= 3 * 2);
    svg.assert_has(&["α", "β", "γ"]);

    let error = Figure::pairs(["α", "β"], &draws).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Shape);
    assert!(error.to_string().contains("[2, 4, 3]"), "{error}");
    let too_many = Figure::pairs(["x"; 17], &Tensor::zeros([4, 17], DType::F32));
    assert_eq!(too_many.unwrap_err().kind(), ErrorKind::Config);
}

#[test]
fn a_narrow_axis_has_two_ticks_to_show_its_scale() {
    let draws = vector([-3.5e-6, 3.5e-6]).unsqueeze(1);
    Svg::of_figure(&Figure::pairs(["α"], &draws).unwrap()).assert_has(&["-2e-6", "2e-6"]);
}

#[test]
fn long_text_stays_in_its_panel() {
    let text = "A rather long text about the validation loss of a model, in units of the noise";
    let x = vector([0.0, 1.0]);
    let short = axes().line("", &x, &x);
    let long = Panel::new(text, text, text).line(text, &x, &x);
    let [plain, crowded] = [&short, &long]
        .map(|corner| Png::of(&Figure::new([corner.clone(), short.clone()]).row([short.clone()])));
    let pixels = (0..1100).flat_map(|x| (0..800).map(move |y| (x, y)));
    let mut outside = pixels.filter(|&(x, y)| x >= 550 || y >= 400);
    assert!(outside.all(|(x, y)| plain.at(x, y) == crowded.at(x, y)));
    Svg::of(long).assert_has(&[text]);
}

#[test]
fn columns_and_every_element_type_draw_alike() {
    let x = vector([0.0, 1.0, 4.0]);
    let expected = Svg::of(axes().line("", &x, &x)).0;
    for dtype in [DType::F32, DType::F16, DType::BF16, DType::I64, DType::U8] {
        assert_eq!(Svg::of(axes().line("", &x.cast(dtype).unsqueeze(1), &x)).0, expected);
    }
}

#[test]
fn text_stays_text() {
    let (text, x) = ("</text><b>a & \"b\" < 'c'</b>]]>", vector([0.0, 1.0]));
    let svg = Svg::of(Panel::new(text, text, "one\0two\nthree").line(text, &x, &x));
    assert_eq!(svg.texts().iter().filter(|found| *found == text).count(), 3);
    svg.assert_has(&["one two three"]);
}

#[test]
fn extreme_and_constant_data_get_ticks_and_stay_in_the_picture() {
    let ends = [
        [0.0, 0.0],
        [1.0, 1.0],
        [1.0, 1.0 + f64::EPSILON],
        [1.0, 1.0 + 1e-12],
        [1e15, 1e15 + 1e3],
        [5e-324, 1e-323],
        [1e-299, 3e-299],
        [5e-324, f64::MAX],
        [f64::MAX, f64::MAX],
        [f64::MIN, f64::MAX],
    ];
    let mut figure_of_lines = Vec::new();
    for x in ends.map(vector) {
        let linear = axes().line("", &x, &x).points("", &x, &x).band("", &x, &x, &x);
        let field = axes().field(&x.unsqueeze(0), [0.0, 1.0], [0.0, 1.0]);
        let mut panels = vec![linear.clone(), axes().histogram("", &x), field.clone()];
        if x.max(..).item().unwrap() > 0.0 {
            let histogram = axes().histogram("", &x).log_x().log_y();
            panels.extend([linear.clone().log_x().log_y(), histogram, field.log_colour()]);
        }
        for panel in panels {
            let svg = Svg::of(panel);
            let ticks = svg.texts().into_iter().filter_map(|text| text.parse::<f64>().ok());
            assert!(ticks.filter(|tick| tick.is_finite()).count() >= 2, "{x}: {:?}", svg.texts());
            let is_inside =
                |[x, y]: &[f64; 2]| (0.0..1100.0).contains(x) && (0.0..800.0).contains(y);
            assert!(svg.lines().iter().flatten().all(is_inside), "{x}");
        }
        figure_of_lines.push(linear);
    }
    assert_eq!(Png::of(&Figure::new(figure_of_lines)).size, (5500, 400));
}

#[test]
fn bad_data_is_an_error_that_names_the_series() {
    let (x, nan) = (vector([0.0, 1.0]), vector([f64::NAN, f64::INFINITY]));
    let (square, empty) = (Tensor::zeros([2, 2], DType::F32), Tensor::zeros([0], DType::F32));
    let cases = [
        (axes().line("a", &x, &vector([1.0])), ErrorKind::Shape, "line \"a\": expected x and y"),
        (axes().points("", &square, &square), ErrorKind::Shape, "[[2, 2], [2, 2]]"),
        (axes().band("", &x, &x, &square), ErrorKind::Shape, "x, lower and upper"),
        (axes().histogram("", &empty), ErrorKind::Shape, "at least one element"),
        (axes().field(&x, [0.0, 1.0], [0.0, 1.0]), ErrorKind::Shape, "field: expected values"),
        (axes().line("", &x, &nan), ErrorKind::NotFinite, "finite"),
        (axes().histogram("", &nan), ErrorKind::NotFinite, "finite"),
        (axes().points("", &x, &-&x).log_y(), ErrorKind::NotFinite, "positive on a log axis"),
        (axes().band("", &x, &-&x, &-&x).log_y(), ErrorKind::NotFinite, "positive"),
        (
            axes().field(&square, [0.0, 1.0], [0.0, 1.0]).log_colour(),
            ErrorKind::NotFinite,
            "positive",
        ),
        (axes().field(&square, [0.0, 0.0], [0.0, 1.0]), ErrorKind::Config, "range of x"),
        (axes().field(&square, [0.0, 1.0], [0.0, f64::NAN]), ErrorKind::Config, "range of y"),
        (axes().field(&square, [0.0, 1.0], [0.0, 1.0]).log_x(), ErrorKind::Config, "positive"),
        (axes(), ErrorKind::Config, "an empty panel"),
    ];
    for (panel, kind, part) in cases {
        let error = error_of(panel);
        let message = error.to_string();
        assert_eq!(error.kind(), kind, "{message}");
        assert!(message.contains(part) && message.contains("panel \"Title\""), "{message}");
    }
    assert_eq!(saved(&Figure::new([]), "plot.png").unwrap_err().kind(), ErrorKind::Config);
}

#[test]
fn a_tensor_without_values_is_an_error() {
    let draw = |x: &Tensor| saved(&Figure::new([axes().line("", x, x)]), "plot.svg").map(drop);
    let error = luxel_core::extend::trace(draw, &vector([0.0, 1.0])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Transform, "{error}");
}

#[test]
fn a_bad_path_is_an_error_and_a_failure_keeps_the_old_file() {
    let figure = Figure::new([axes().histogram("", &vector([1.0]))]);
    for name in ["plot.pdf", "plot"] {
        let error = saved(&figure, name).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains("\"png\" or \"svg\""), "{error}");
    }
    let error = saved(&figure, "missing/plot.svg").unwrap_err();
    assert_eq!(error.io_kind(), Some(IoKind::NotFound));
    assert!(error.to_string().contains("missing"), "{error}");

    let folder = tempfile::tempdir().unwrap();
    let taken = folder.path().join("folder.png");
    fs::create_dir(&taken).unwrap();
    let error = figure.save(&taken).unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.to_string().contains("folder.png"), "{error}");

    let path = folder.path().join("plot.svg");
    fs::write(&path, "old").unwrap();
    assert!(Figure::new([axes()]).save(&path).is_err());
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
}
