//! From a table to tensors.

use luxel_core::{Result, Tensor};

use crate::read;

const TEXT: &str = "kind,x,y\nz,1,2\n\na,NA,4\n,5,6\nm,7,8\n";

#[test]
fn gaps_are_dropped_or_filled_only_on_request() -> Result<()> {
    let table = read(TEXT);
    assert_eq!(table.incomplete_rows(&["x", "kind"])?, [4, 5]);
    let filled = Tensor::from([[2.0, 1.0], [4.0, -9.0], [6.0, 5.0], [8.0, 7.0]]);
    assert_eq!(table.tensor_or(&["y", "x"], -9.0)?, filled);
    let table = table.complete(&["x", "kind"])?;
    assert_eq!(table.row_numbers(), [2, 6]);
    assert_eq!(table.tensor(&["x", "y"])?, Tensor::from([[1.0, 2.0], [7.0, 8.0]]));
    assert_eq!(table.column("kind")?.categories(), ["a", "m", "z"]);
    assert_eq!(table.codes("kind")?, Tensor::from([2_i64, 1]));
    Ok(())
}

#[test]
fn a_gap_or_a_wrong_column_is_named() {
    let table = read(TEXT);
    for (result, message) in [
        (table.tensor(&["y", "x"]), r#"row 4, column "x": the value is missing"#),
        (table.codes("kind"), r#"row 5, column "kind": the value is missing"#),
        (table.tensor(&["kind"]), r#"holds text, such as "a""#),
        (table.codes("x"), "holds numbers"),
        (table.tensor(&["X"]), r#""X" is not among the columns ["kind", "x", "y"]"#),
    ] {
        let error = result.unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
}
