use luxel::io::{checkpoint, safetensors};
use luxel::prelude::*;

fn untied() -> Params {
    ["a", "b", "c"]
        .into_iter()
        .fold(Params::new(), |ps, name| ps.with(name, Tensor::from([1.5, -2.0])))
}

fn marked() -> Result<Params> {
    let mut ps = untied();
    ps.tie("a", "b")?;
    ps.freeze("c")?;
    Ok(ps)
}

#[test]
fn no_flipped_bit_and_no_cut_changes_what_is_loaded() -> Result<()> {
    let (folder, ps) = (tempfile::tempdir()?, marked()?);
    let file = folder.path().join("run");
    checkpoint::save(&file, &ps)?;
    let good = std::fs::read(&file)?;
    for at in 0..good.len() {
        std::fs::write(&file, &good[..at])?;
        assert!(checkpoint::load(&file, &ps).is_err());
        for bit in 0..8 {
            let mut bad = good.clone();
            bad[at] ^= 1 << bit;
            std::fs::write(&file, bad)?;
            // The metadata for other programs is not covered, and not used.
            assert!(
                checkpoint::load(&file, &ps).ok().is_none_or(|loaded| loaded == ps),
                "bit {bit} of byte {at}"
            );
        }
    }
    Ok(())
}

#[test]
fn what_does_not_fit_is_refused_with_its_cause() -> Result<()> {
    let (folder, ps) = (tempfile::tempdir()?, marked()?);
    let file = folder.path().join("run");
    let refuses = |template: &Params, cause: &str| {
        let message = checkpoint::load(&file, template).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    };
    safetensors::save(&file, &ps)?;
    refuses(&ps, "not a checkpoint");
    checkpoint::save(&file, &ps)?;
    let as_weights = safetensors::load(&file, &Tensor::from(0.0)).unwrap_err();
    assert!(as_weights.to_string().contains("it is a checkpoint"), "{as_weights}");
    refuses(&untied(), r#""b" is tied to "a" only in the file"#);
    let mut reordered = ["c", "a", "b"]
        .into_iter()
        .fold(Params::new(), |new, name| new.with(name, ps[name].clone()));
    reordered.tie("a", "b")?;
    refuses(&reordered, "the order differs");
    refuses(&ps.to_float(F32)?, "wrong type");
    refuses(&ps.clone().without("c"), r#"extra: "c""#);

    let (mut bytes, key) = (std::fs::read(&file)?, br#""luxel.checkpoint":""#);
    let version = bytes.windows(key.len()).position(|window| window == key).unwrap() + key.len();
    bytes[version] = b'2';
    std::fs::write(&file, bytes)?;
    refuses(&ps, "has format version 2, and this Luxel reads up to 1");
    Ok(())
}
