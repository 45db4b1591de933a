//! Files that are ambiguous or broken, and the options that settle them.

use luxel_core::ErrorKind;
use luxel_io::csv::{self, ColumnType, ReadOptions};
use proptest::prelude::*;

use crate::shown;

#[track_caller]
fn assert_refused(bytes: &[u8], message: &str) {
    let error = csv::read_from(bytes).unwrap_err();
    assert!(error.kind() == ErrorKind::Format && error.to_string().contains(message), "{error}");
}

#[test]
fn an_ambiguous_file_names_its_cell_and_an_option_settles_it() {
    let new = ReadOptions::new;
    for (text, message, options, values) in [
        ("x\n1\n?\n?", r#"row 3, column "x": "?" is text"#, new().missing(["?"]), "x: 1.0 NaN NaN"),
        (
            "x\n1\n2o",
            r#"row 3, column "x": "2o" is text"#,
            new().column_type("x", ColumnType::Category),
            r#"x: "1" "2o""#,
        ),
        ("x\n1,234", r#"row 2, column "x": "1,234" could"#, new().decimal_mark(','), "x: 1.234"),
        (
            "x;y\n1;1.234",
            r#"column "y": "1.234" could"#,
            new().decimal_mark(','),
            "x: 1.0 | y: 1234.0",
        ),
        (
            "id\n9007199254740993",
            r#"row 2, column "id": "9007199254740993" would be rounded"#,
            new().column_type("id", ColumnType::Number),
            "id: 9007199254740992.0",
        ),
        (
            "k,2019\na,1",
            "row 1, column 1: the row could be",
            new().header_row(1),
            r#"k: "a" | 2019: 1.0"#,
        ),
        (",7\n0,1", "empty corner", new().header_row(1), "column_1: 0.0 | 7: 1.0"),
        ("0,1\n.5,.5", "counts from 0", new().header_row(1), "0: 0.5 | 1: 0.5"),
        ("T\n\nk\na", "could be a title", new().header_row(3), r#"k: "a""#),
        ("T\nx\n1", "numbers; set the header row", new().header_row(2), "x: 1.0"),
        ("a\nb\na", "could be names or data", new().no_header(), r#"column_1: "a" "b" "a""#),
        ("k\na,b", "row 1, column 2: the row ends", new().delimiter(';'), r#"k: "a,b""#),
        (
            "A,B\nx,y\n1,2",
            r#"row 2, column "A": "x" is text"#,
            new().header_row(2),
            "x: 1.0 | y: 2.0",
        ),
    ] {
        assert_refused(text.as_bytes(), message);
        assert_eq!(shown(&options.read_from(text.as_bytes()).unwrap()), values);
    }
}

#[test]
fn a_broken_file_names_its_cause() {
    for (bytes, message) in [
        (&b"x,y\n1,2\n\n3\n"[..], r#"row 4, column "y": the row ends after 1 of the 2"#),
        (b"x,y\n1,2\n3,4,5\n", r#"row 3, column 3: "5" is beyond the 2 cells"#),
        (b"x,y\n1,2,3\n4,5,6\n", "row 1, column 3: the row ends"),
        (b"x,y\na,b,c\nd,e,f\n", "row 1, column 3: the row ends"),
        (b"x,y,z\n1,2\n4,5\n", r#"row 2, column "z": the row ends"#),
        (b"1\n2,3\n4,5\n", "row 1, column 2: the row ends"),
        (b"x,y\n1,\"a\n2,b\n", "row 2, column 2: a quote is opened"),
        (b"x,y\n1,\"a\n2,\"b\"\n", "row 2, column 2: a quote is opened"),
        (b"x;y\n1,5;2\n3;2.5\n", r#"row 3, column "y": "2.5" has another decimal mark"#),
        (b"x\n1e999", "too large for f64"),
        (b"x\n\xc3\xa9\na\xe9", "line 3, character 2: not valid UTF-8"),
        (b"\xff\xfex\0\n\0a", "not valid UTF-16LE"),
        (b"\xff\xfe\0\0x\0\0\0", "not a text file"),
        (b"PK\x03\x04", "workbook"),
        (b" \n,,\n", "the file is empty"),
    ] {
        assert_refused(bytes, message);
    }
}

#[test]
fn a_stray_cell_is_found_far_below_the_rows_that_are_sampled() {
    let text = format!("x,y\n{}3,l0\n", "1,2\n".repeat(1000));
    assert_refused(text.as_bytes(), r#"row 1002, column "y": "l0" is text"#);
}

#[test]
fn a_row_cannot_have_any_number_of_cells() {
    let error = ReadOptions::new().delimiter(',').read_from("x,".repeat(1 << 20).as_bytes());
    assert_eq!(error.unwrap_err().to_string(), "row 1 has over 1048576 cells");
}

#[test]
fn impossible_options_are_refused() {
    let new = ReadOptions::new;
    for options in [
        new().delimiter('é'),
        new().decimal_mark(';'),
        new().header_row(0),
        new().header_row(3),
        new().encoding("klingon"),
        new().column_type("y", ColumnType::Number),
    ] {
        assert_eq!(options.read_from(&b"x\n1\n"[..]).unwrap_err().kind(), ErrorKind::Config);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn any_text_is_refused_or_has_every_row_accounted_for(
        text in "(sep=;\n)?([,;\t \"\n\n\r.#012aé−\u{feff}\u{a0}]|NA|inf|000){0,24}",
    ) {
        let Ok(table) = csv::read_from(text.as_bytes()) else { return Ok(()) };
        for column in table.columns() {
            prop_assert_eq!(column.to_tensor()?.len(), table.len());
        }
        if !text.contains(['"', '\r', '\u{feff}']) {
            let has_header = !table.notes().iter().any(|note| note.contains("no header"));
            let rows = table.len() + table.skipped_rows().len() + usize::from(has_header);
            prop_assert_eq!(rows, text.lines().count());
        }
    }
}
