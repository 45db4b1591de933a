//! A model's printout.

use luxel_core::internal::counted;
use luxel_core::{Description, Layer, Params, State, Tree, TreePath};

/// One line for each layer, indented by its depth and with its number of parameters, and then the
/// totals. A tied parameter counts once in those.
///
/// ```
/// # use luxel_core::*;
/// # use luxel_layers::*;
/// let model = chain!["body" => chain![Dense::new(2, 4), BatchNorm::new(4)], "head" => Dense::new(4, 1)];
/// let (mut ps, st) = model.setup(&mut Rng::new(0));
/// ps.freeze("head")?;
/// assert_eq!(summary(&model, &ps, &st), "\
/// Chain                25
///   body: Chain        20
///     0: Dense(2 → 4)  12
///     1: BatchNorm(4)   8
///   head: Dense(4 → 1)  5
/// 25 parameters, of which 5 are frozen; 9 values of state");
/// # Ok::<(), Error>(())
/// ```
pub fn summary<X, Y>(model: &impl Layer<X, Y>, ps: &Params, st: &State) -> String {
    let mut rows = Vec::new();
    list(&mut rows, 0, "", &model.describe(), ps);
    let widest_text = rows.iter().map(|(text, _)| text.chars().count()).max().unwrap_or(0);
    let widest_count = rows.iter().map(|(_, count)| count.len()).max().unwrap_or(0);
    let mut frozen = 0;
    ps.visit(&TreePath::ROOT, &mut |path, leaf| {
        frozen += usize::from(path.is_frozen()) * leaf.len()
    });
    let totals = format!(
        "{}, of which {frozen} {} frozen; {} of state",
        counted(ps.element_count(), "parameter"),
        if frozen == 1 { "is" } else { "are" },
        counted(st.element_count(), "value")
    );
    let line =
        |(text, count): &(String, String)| format!("{text:widest_text$} {count:>widest_count$}\n");
    rows.iter().map(line).chain([totals]).collect()
}

fn list(
    rows: &mut Vec<(String, String)>,
    depth: usize,
    name: &str,
    layer: &Description,
    ps: &Params,
) {
    let prefix = if name.is_empty() { String::new() } else { format!("{}: ", name.escape_debug()) };
    rows.push((
        format!("{}{prefix}{}", "  ".repeat(depth), layer.label()),
        ps.element_count().to_string(),
    ));
    for (name, child) in layer.children() {
        list(
            rows,
            depth + 1,
            name,
            child,
            &if name.is_empty() { ps.clone() } else { ps.child(name) },
        );
    }
}
