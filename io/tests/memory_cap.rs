//! Under any cap on memory, a reader gives its result or an error. An abort ends this program.

use std::alloc::System;
use std::io::Write;

use cap::Cap;
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use luxel_core::{DType, ErrorKind, Params, Result, Tensor, release_cached_memory};
use luxel_io::{csv, idx, mat, npy, npz, safetensors};

#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, usize::MAX);

const MIB: usize = 1 << 20;

fn with_room(room: usize, read: impl Fn() -> Result<()>) -> Result<()> {
    // A failed allocation would reclaim the cache, which would add to the room.
    release_cached_memory();
    ALLOCATOR.set_limit(ALLOCATOR.allocated() + room).unwrap();
    let outcome = read();
    ALLOCATOR.set_limit(usize::MAX).unwrap();
    outcome
}

/// Raises the cap until the reading succeeds, which it must not do with less than `least` bytes.
fn sweep(what: &str, least: usize, read: impl Fn() -> Result<()>) {
    let mut room = MIB / 2;
    while let Err(error) = with_room(room, &read) {
        let message = error.to_string();
        let size = message.split("cannot allocate ").nth(1).and_then(|x| x.strip_suffix(" bytes"));
        let names_size = size.is_some_and(|size| size.parse::<usize>().is_ok());
        assert!(error.kind() == ErrorKind::Memory && names_size, "{what}: {message}");
        room += room / 3;
    }
    assert!(room >= least, "{what} was read in {room} bytes");
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn tables() {
    let categories: String = (0..20_000).map(|row| format!("name {row}\n")).collect();
    let long = format!("a,b\n{}", "1,2\n".repeat(60_000));
    for (what, bytes) in [
        ("gzip", gzip(long.as_bytes())),
        ("long", long.into_bytes()),
        ("wide", format!("{}\n{}\n", "x,".repeat(8000), "a,".repeat(8000)).into_bytes()),
        ("a huge field", format!("a,b\n1,\"{}\"\n", "a\"\"".repeat(MIB / 3)).into_bytes()),
        ("a huge name", format!("# {}\n1\n", "a".repeat(MIB / 2)).into_bytes()),
        ("categories", format!("a\n{categories}").into_bytes()),
        ("empty rows", format!("a\n1\n{}", "\n".repeat(200_000)).into_bytes()),
        ("comments", format!("{}1 2\n", "# a b\n".repeat(20_000)).into_bytes()),
        ("Latin-1", [b"a\n".as_slice(), &b"\x80".repeat(MIB / 2)].concat()),
    ] {
        sweep(what, 2 * MIB, || {
            let table = csv::ReadOptions::new().delimiter(',').read_from(&bytes[..])?;
            table.columns()[0].to_tensor().map(drop)
        });
    }
    let wide = "1,".repeat(30_000);
    sweep("detection", 2 * MIB, || csv::read_from(wide.as_bytes()).map(drop));
}

fn arrays() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let x = Tensor::ones([MIB / 2], DType::F32);
    npy::write(&file, &x)?;
    sweep("NPY", 2 * MIB, || npy::read(&file).map(drop));
    npz::save_compressed(&file, &x)?;
    let wider = x.cast(DType::F64);
    sweep("NPZ", 6 * MIB, || npz::load(&file, &wider).map(drop));
    safetensors::save(&file, &x)?;
    sweep("safetensors", 2 * MIB, || safetensors::read(&file).map(drop));
    let bytes = std::fs::read(&file)?;
    sweep("from bytes", 2 * MIB, || safetensors::read_from_bytes(&bytes).map(drop));
    sweep("to bytes", 2 * MIB, || safetensors::SaveOptions::new().save_to_bytes(&x).map(drop));

    let len = MIB as u32 / 2;
    let labels = [&[0, 0, 8, 1], &len.to_be_bytes(), &vec![0; MIB / 2][..]].concat();
    std::fs::write(&file, gzip(&labels))?;
    sweep("IDX", 4 * MIB, || idx::read_labels(&file, 2).map(drop));

    // A column of doubles named x, stored as bytes.
    let words = [14, 48 + len, 6, 8, 6, 0, 5, 8, len, 1, 0x1_0001, 0x78, 2, len];
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(words.map(u32::to_le_bytes).as_flattened())?;
    encoder.write_all(&vec![1; MIB / 2])?;
    let packed = encoder.finish()?;
    let header = format!("{:124}\0\x01IM", "MATLAB 5.0 MAT-file");
    let tag = [15, packed.len() as u32].map(u32::to_le_bytes);
    std::fs::write(&file, [header.as_bytes(), tag.as_flattened(), &packed].concat())?;
    sweep("MAT", 4 * MIB, || mat::read(&file).map(drop));
    Ok(())
}

fn shards() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [whole, index] = ["whole", "model.index.json"].map(|name| folder.path().join(name));
    let x = Tensor::ones([MIB / 2], DType::F32);
    let model = Params::new().with("a", x.clone()).with("b", x.clone());
    safetensors::save(&whole, &model)?;
    for name in ["a", "b"] {
        safetensors::save(folder.path().join(name), &Params::new().with(name, x.clone()))?;
    }
    std::fs::write(&index, r#"{"weight_map": {"a": "a", "b": "b"}}"#)?;
    // The tensors take 4 MiB, and the readers keep 1 MiB free.
    for path in [&whole, &index] {
        let load = || safetensors::load(path, &model).map(drop);
        with_room(5 * MIB + MIB / 16, load)?;
        assert_eq!(with_room(5 * MIB, load).unwrap_err().kind(), ErrorKind::Memory);
    }

    let entries: Vec<_> = (0..50_000).map(|name| format!(r#""{name:x}":"a""#)).collect();
    std::fs::write(&index, format!(r#"{{"weight_map":{{{}}}}}"#, entries.join(",")))?;
    sweep("a long index", 2 * MIB, || match safetensors::read(&index) {
        Err(error) if error.to_string().ends_with("that shard lacks it") => Ok(()),
        outcome => outcome.map(|_| panic!("the index names tensors that are not there")),
    });
    Ok(())
}

/// One test, since the cap holds for every thread.
#[test]
fn a_file_too_large_for_memory_gives_an_error_with_a_size() -> Result<()> {
    tables();
    shards()?;
    arrays()
}
