use std::fs::{self, File};

use flate2::{Compression, write::GzEncoder};
use zip::{ZipWriter, write::SimpleFileOptions};

use super::*;

/// What is printed, and the notes.
fn convert_with(paths: &[&Path], flags: &[&str]) -> Result<(String, Vec<String>)> {
    let flags = flags.iter().map(Path::new);
    let options =
        Options::parse_from([Path::new("")].into_iter().chain(paths.iter().copied()).chain(flags));
    let (mut out, mut notes) = (vec![], vec![]);
    run(&options, &mut out, &mut |note| notes.push(note))?;
    Ok((String::from_utf8(out)?, notes))
}

fn convert(paths: &[&Path]) -> Result<String> {
    Ok(convert_with(paths, &[])?.0)
}

/// An NPY file of four zero bytes.
fn npy_bytes(descr: &str, len: usize) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({len},)}}\n");
    [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes(), &[0; 4]].concat()
}

#[test]
fn a_table_keeps_its_values_through_both_formats() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [table, archive, weights] =
        ["a.CSV", "b.npz", "c.safetensors"].map(|name| folder.path().join(name));
    std::fs::write(&table, "kind;x\nb;0,30000000000000004\na;NA\n")?;
    assert_eq!(
        convert(&[&table, &archive])?,
        "kind: i64 [2]\n  categories: 0 = \"a\", 1 = \"b\"\nx: f64 [2]\n  missing: 1, as NaN\n"
    );
    convert(&[&archive, &weights])?;
    assert_eq!(
        convert(&[&weights])?,
        "kind: i64 [2]\n  [1, 0]\nx: f64 [2]\n  [0.30000000000000004, NaN]\n"
    );
    Ok(())
}

#[test]
fn idx_needs_no_extension_and_an_output_does() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, [0, 0, 8, 1, 0, 0, 0, 2, 7, 9])?;
    assert_eq!(convert(&[file.path()])?, "arr_0: u8 [2]\n  [7, 9]\n");
    let error = convert(&[file.path(), file.path()]).unwrap_err();
    assert!(error.to_string().contains("must end in"), "{error}");
    Ok(())
}

#[test]
fn what_the_output_does_not_keep_is_noted() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [input, output] = ["in", "out.npz"].map(|name| folder.path().join(name));
    let weights =
        |header: &str| [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 4]].concat();
    for (bytes, note) in [
        (npy_bytes("<f2", 2), r#"f16 became f32, with the same values, in ["arr_0"]"#),
        (vec![0, 0, 0x0c, 1, 0, 0, 0, 1, 0, 0, 0, 7], "i32 became i64"),
        (weights(r#"{"w":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}"#), "bf16 became f32"),
        (
            weights(
                r#"{"__metadata__":{"by":"me"},"w":{"dtype":"F32","shape":[],"data_offsets":[0,4]}}"#,
            ),
            r#"the metadata ["by"] is dropped"#,
        ),
        (b"k,x\na,1\n".to_vec(), r#"["k"] are saved as codes"#),
    ] {
        fs::write(&input, bytes)?;
        let (_, notes) = convert_with(&[&input, &output], &[])?;
        assert!(notes.len() == 1 && notes[0].starts_with(note), "{notes:?}");
    }
    for descr in ["|b1", "|u1"] {
        fs::write(&input, npy_bytes(descr, 4))?;
        assert_eq!(convert_with(&[&input, &output], &[])?.1, [""; 0]);
    }
    Ok(())
}

#[test]
fn the_input_is_never_the_output() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [input, hard, soft] =
        ["a.safetensors", "b.npz", "c.npz"].map(|name| folder.path().join(name));
    safetensors::save(&input, &BTreeMap::from([("w".to_owned(), Tensor::from([1.0]))]))?;
    let before = fs::read(&input)?;
    fs::hard_link(&input, &hard)?;
    #[cfg(unix)]
    std::os::unix::fs::symlink(&input, &soft)?;
    for output in [&input, &hard, &soft].into_iter().filter(|path| path.exists()) {
        let error = convert(&[&input, output]).unwrap_err();
        assert!(error.to_string().contains("is the input itself"), "{error}");
    }
    assert_eq!(fs::read(&input)?, before);
    Ok(())
}

#[test]
fn an_index_joins_its_shards_and_overwrites_none() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [index, first, second, output] =
        ["m.index.json", "1.safetensors", "2.safetensors", "m.safetensors"]
            .map(|name| folder.path().join(name));
    let half = safetensors::SaveOptions::new().precision(safetensors::Precision::F16);
    half.save(&first, &BTreeMap::from([("a".to_owned(), Tensor::from([1.5]))]))?;
    safetensors::save(&second, &BTreeMap::from([("b".to_owned(), Tensor::from([2.0]))]))?;
    let text = r#"{"metadata": {"total_size": 10, "tied": "a"},
        "weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}"#;
    fs::write(&index, text)?;

    let error = convert(&[&index, &second]).unwrap_err();
    assert!(error.to_string().contains("is a shard of the input"), "{error}");
    let (_, notes) = convert_with(&[&index, &output], &[])?;
    assert_eq!(convert(&[&output])?, "a: f32 [1]\n  [1.5]\nb: f64 [1]\n  [2.0]\n");
    assert_eq!(notes[0], r#"f16 became f32, with the same values, in ["a"]"#);
    assert!(notes[1].starts_with(r#"the metadata ["luxel", "tied"] is dropped"#), "{notes:?}");
    Ok(())
}

#[test]
fn only_passes_over_an_array_of_text() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let mut archive = ZipWriter::new(File::create(&file)?);
    for (name, descr) in [("names.npy", "<U1"), ("x.npy", "<i4")] {
        archive.start_file(name, SimpleFileOptions::default())?;
        archive.write_all(&npy_bytes(descr, 1))?;
    }
    archive.finish()?;
    let error = convert(&[file.path()]).unwrap_err().to_string();
    assert!(error.ends_with(r#"--only NAME picks arrays from ["names", "x"]"#), "{error}");
    let (out, notes) = convert_with(&[file.path()], &["--only", "x"])?;
    assert_eq!(out, "x: i64 [1]\n  [0]\n");
    assert_eq!(notes, [r#"i32 became i64, with the same values, in ["x"]"#]);
    Ok(())
}

#[test]
fn gzip_may_hold_a_table_or_idx() -> Result<()> {
    let file = tempfile::NamedTempFile::with_suffix(".gz")?;
    for (bytes, printed) in [
        (&b"x\n1\n"[..], "x: f64 [1]\n  [1.0]\n"),
        (&[0, 0, 8, 1, 0, 0, 0, 2, 7, 9], "arr_0: u8 [2]\n  [7, 9]\n"),
    ] {
        let mut gzip = GzEncoder::new(File::create(&file)?, Compression::fast());
        gzip.write_all(bytes)?;
        gzip.finish()?;
        assert_eq!(convert(&[file.path()])?, printed);
        let error = convert_with(&[file.path()], &["--decompression-limit", "1"]).unwrap_err();
        assert!(error.to_string().contains("decompression limit of 1"), "{error}");
    }
    Ok(())
}

#[test]
fn a_mat_file_needs_no_extension_and_only_passes_over_its_text() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let element = |kind: u32, data: &[u8]| {
        let padding = vec![0; data.len().next_multiple_of(8) - data.len()];
        [&kind.to_le_bytes(), &(data.len() as u32).to_le_bytes(), data, &padding].concat()
    };
    let variable = |class: u8, name: &[u8]| {
        let flags = element(6, &[class, 0, 0, 0, 0, 0, 0, 0]);
        let shape = element(5, &[2, 0, 0, 0, 2, 0, 0, 0]);
        element(14, &[flags, shape, element(1, name), element(2, &[1, 2, 3, 4])].concat())
    };
    let header = format!("{:124}\0\x01IM", "MATLAB 5.0 MAT-file").into_bytes();
    fs::write(&file, [header, variable(6, b"u"), variable(4, b"label")].concat())?;
    let error = convert(&[file.path()]).unwrap_err().to_string();
    assert!(error.ends_with(r#"["u"]; --only NAME picks arrays"#), "{error}");
    let (out, _) = convert_with(&[file.path()], &["--only", "u"])?;
    assert_eq!(out, "u: f64 [2, 2]\n  [1.0, 3.0]\n  [2.0, 4.0]\n");
    Ok(())
}
