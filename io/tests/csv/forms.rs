//! Files that are saved differently and mean the same.

use luxel_io::csv::ReadOptions;
use proptest::prelude::*;

use crate::{read, shown};

const CLEAN: &str = "café,x,n\né,1.5,-2\nb,NA,3\né,1234.25,4\n";
const VALUES: &str = r#"café: "é" "b" "é" | x: 1.5 NaN 1234.25 | n: -2.0 3.0 4.0"#;

#[test]
fn every_spelling_gives_the_clean_values() {
    let german = CLEAN.replace(',', ";").replace('.', ",");
    for text in [
        CLEAN.to_owned(),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\r\r\n"),
        CLEAN.replace('\n', "\n\n  \n,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replacen('\n', ",\n", 1),
        CLEAN.replace('\n', ",\n").replacen(",\n", "\n", 1),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "|"),
        format!("# {CLEAN}"),
        format!("# one, two, three\n{CLEAN}"),
        CLEAN.replace(',', " ,\t"),
        CLEAN.replace(',', "   "),
        CLEAN.replace("NA", ""),
        CLEAN.replace('-', "−"),
        CLEAN.replace("1.5", "+15E-1"),
        CLEAN.replace("1234.25", "\"1,234.25\""),
        CLEAN.replacen('é', "e\u{301}", 2),
        format!("\u{feff}{CLEAN}\x1a"),
        format!(" \"{}\"", CLEAN.trim_end().replace(',', "\" , \"").replace('\n', "\"\n\"")),
        format!("Survey\n{CLEAN}"),
        format!("Survey,,\n,,\n{CLEAN}"),
        format!("\"Big\" survey, 2020\nRows,3\n\n{CLEAN}"),
        format!("Survey, by me, today\n\n{CLEAN}"),
        format!("# one, two, three, four\n{CLEAN}"),
        format!("sep=|\r\n{}", CLEAN.replace(',', "|")),
        format!("Survey, north, east\n{german}"),
        german.replace("1234", "1.234"),
        german.replace("1234", "1\u{a0}234"),
        german.replace(';', "\t"),
        german.replace(';', "|"),
        german,
    ] {
        let table = luxel_io::csv::read_from(text.as_bytes());
        assert_eq!(table.map(|table| shown(&table)), Ok(VALUES.into()), "{text:?}");
    }
}

#[test]
fn every_encoding_gives_the_clean_values() {
    for text in [CLEAN.to_owned(), format!("\u{feff}{CLEAN}")] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<_> = text.encode_utf16().flat_map(order).collect();
            assert_eq!(shown(&read(bytes)), VALUES);
        }
    }
    let latin = read(CLEAN.chars().map(|c| c as u8).collect::<Vec<_>>());
    assert_eq!(shown(&latin), VALUES);
    assert!(latin.notes()[0].contains("Latin-1"));
    let russian = ReadOptions::new().encoding("windows-1251").read_from(&b"\xe4\xe0\n1"[..]);
    assert_eq!(shown(&russian.unwrap()), "да: 1.0");
}

#[test]
fn unusual_tables_are_read_deliberately() {
    for (text, values) in [
        ("1,2\n3,4\n", "column_1: 1.0 3.0 | column_2: 2.0 4.0"),
        ("1,\n3,4\n", "column_1: 1.0 3.0 | column_2: NaN 4.0"),
        ("1,5;2,5;\n", "column_1: 1.5 | column_2: 2.5"),
        ("# x y\n1e0  2 \n3 inf\n5 6", "x: 1.0 3.0 5.0 | y: 2.0 inf 6.0"),
        ("1,a\n2,a\n", r#"column_1: 1.0 2.0 | column_2: "a" "a""#),
        ("A, B\nC, D\nx;y\n1;2,5\n3;4,5\n", "x: 1.0 3.0 | y: 2.5 4.5"),
        ("x,y\n1,a;b\n", r#"x: 1.0 | y: "a;b""#),
        ("1\n2\n", "column_1: 1.0 2.0"),
        ("x\n1,5\n2\nNA\n\"\"\n\n3,25\n", "x: 1.5 2.0 NaN NaN 3.25"),
        ("Title\n\nx\n1\n", "x: 1.0"),
        ("body mass\n1 234\n5\n", "body mass: 1234.0 5.0"),
        ("city\nNew York\nRome\n", r#"city: "New York" "Rome""#),
        ("a,b\n", "a: | b:"),
        ("a,b\n1,", "a: 1.0 | b: NaN"),
        ("x,x,x_2\n1,2,3\n", "x: 1.0 | x_2_: 2.0 | x_2: 3.0"),
        (",x\n0,2\n", "column_1: 0.0 | x: 2.0"),
        ("x,y,\n1,2,3\n", "x: 1.0 | y: 2.0 | column_3: 3.0"),
        ("x,y\n1.234,2\n", "x: 1.234 | y: 2.0"),
        ("x;y\n1,234;0,5\n", "x: 1.234 | y: 0.5"),
        ("x,y\n\"1,234\",0.5\n", "x: 1234.0 | y: 0.5"),
        ("n\n9007199254740994\n", "n: 9007199254740994.0"),
        ("a,b\n\"x,\r\n\"\"y\"\"\",5\" nail\n", r#"a: "x,\n\"y\"" | b: "5\" nail""#),
    ] {
        let table = luxel_io::csv::read_from(text.as_bytes());
        assert_eq!(table.map(|table| shown(&table)), Ok(values.into()), "{text:?}");
    }
}

#[test]
fn whatever_is_skipped_or_assumed_is_noted() {
    assert!(read(CLEAN).notes().is_empty());
    let table = read("sep=;\nTitle\n\nx;y\n1;2\n;\n3;4\n");
    assert_eq!((table.skipped_rows(), table.row_numbers()), (&[1, 2, 3, 6][..], &[5, 7][..]));
    for (text, note) in [
        ("Title\nx,y\n1,2", "row 1: skipped \"Title\""),
        ("x\n\n1\n\n2", "skipped empty rows: 2, 4"),
        ("x\n1,5", "row 2, column \"x\": \"1,5\" was read as one number"),
        ("x;y\n1.234;0,5", "row 2, column \"x\": \"1.234\" was read as thousands"),
        ("1,2", "there is no header"),
        ("x,y,\n1,2,", "column 3: skipped"),
        ("x,x\n1,2", "column 2: named \"x_2\""),
        ("zip\n02134", "row 2, column \"zip\": \"02134\" was read as a number"),
        ("book,n\nEmma,1\n1984,2\nIt,3", "row 3, column \"book\": \"1984\" was read as a category"),
        (
            "sex,n\nmale,1\nMale.,2",
            "row 3, column \"sex\": \"Male.\" and \"male\" are two categories",
        ),
        ("k,n\na,1\nTotal,1", "row 3, column \"k\": \"Total\" was read as data"),
    ] {
        let notes = read(text).notes().to_vec();
        assert!(notes.len() == 1 && notes[0].contains(note), "{notes:?}");
    }
}

proptest! {
    #[test]
    fn floats_come_back_exactly(rows in prop::collection::vec(any::<[f64; 2]>(), 1..9)) {
        let lines: String = rows.iter().map(|[x, y]| format!("{x:e},{y:e}\n")).collect();
        for body in [lines.replace(',', ";").replace('.', ","), lines] {
            let header = if body.contains(';') { "x;y" } else { "x,y" };
            let table = read(format!("{header}\n{body}"));
            prop_assert_eq!(table.tensor(&["x", "y"])?.to_vec::<f64>()?, rows.concat());
        }
    }
}
