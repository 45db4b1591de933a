//! Wording that messages and reports share.

use std::fmt::Display;

/// A count and its noun, which is given in the singular: "1 step", "0 steps" or "2 batch axes".
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    if count == "1" {
        return format!("1 {noun}");
    }
    let endings = [("axis", "axes"), ("index", "indices"), ("cy", "cies"), ("ss", "sses")];
    let irregular = |(one, many)| Some((noun.strip_suffix(one)?, many));
    let (stem, ending) = endings.into_iter().find_map(irregular).unwrap_or((noun, "s"));
    format!("{count} {stem}{ending}")
}

#[test]
fn only_one_takes_the_singular() {
    assert_eq!([0, 1, 11].map(|count| counted(count, "step")), ["0 steps", "1 step", "11 steps"]);
    assert_eq!(
        ["batch axis", "index", "frequency", "class"].map(|noun| counted(2, noun)),
        ["2 batch axes", "2 indices", "2 frequencies", "2 classes"]
    );
}
