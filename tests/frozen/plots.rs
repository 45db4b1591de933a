use luxel::plot::{Figure, Panel};
use luxel::prelude::*;

/// Sizes, colours and ticks may change, so this checks only the formats and the text.
#[test]
fn figures_are_saved_with_their_text() -> Result<()> {
    let x = Tensor::linspace(1.0, 4.0, 8, F32);
    let curves = Panel::new("Curves", "time", String::from("a < b"))
        .band("spread", &x, &(0.5 * &x), &(2.0 * &x))
        .line("fit", &x, &x.unsqueeze(1))
        .points("samples", &Tensor::arange(8), &x)
        .log_x()
        .log_y();
    let values = x.unsqueeze(1) * &x;
    let field = Panel::new("Field", "", "").field(&values, [0.0, 1.0], [1.0, 0.0]).log_colour();
    let counts = Panel::new("Counts", "", "").histogram("products", &values);

    let folder = tempfile::tempdir()?;
    let svg = |figure: &Figure| -> Result<String> {
        figure.save(folder.path().join("figure.svg"))?;
        Ok(std::fs::read_to_string(folder.path().join("figure.svg"))?)
    };
    let text = svg(&Figure::new([curves, field]).row(vec![counts]))?;
    for word in ["Curves", "time", "a &lt; b", "spread", "fit", "samples", "Field", "products"] {
        assert!(text.contains(word), "{word} is not in the picture");
    }

    let pairs = Figure::pairs(["α", "β"], &Rng::new(0).normal([2, 9, 2]))?;
    assert!(svg(&pairs)?.contains('β'));
    pairs.save(folder.path().join("pairs.png"))?;
    assert!(std::fs::read(folder.path().join("pairs.png"))?.starts_with(b"\x89PNG"));
    Ok(())
}
