//! Half precision in files.

use luxel::io::{npy, safetensors};
use luxel::prelude::*;

use crate::HALVES;

#[test]
fn a_template_keeps_half_precision_and_a_plain_read_gives_f32() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("weights.safetensors");
    for dtype in HALVES {
        let (ps, _) = Dense::new(30, 20).setup(&mut Rng::new(0).with_dtype(dtype));
        safetensors::save(&path, &ps)?;
        assert!(std::fs::metadata(&path)?.len() < 3 * 620);
        for like in [dtype, F32, F64] {
            let want = ps.to_float(like)?;
            assert_eq!(safetensors::load(&path, &want.map_leaves(Tensor::zeros_like))?, want);
        }
        assert_eq!(safetensors::read(&path)?["weight"], ps["weight"].cast(F32));
        npy::write(folder.path().join("x.npy"), &ps["weight"])?;
        assert_eq!(npy::read(folder.path().join("x.npy"))?, ps["weight"].cast(F32));
    }
    Ok(())
}

#[test]
fn a_weight_that_f16_cannot_hold_is_refused() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("weights.safetensors");
    for stored in [DType::BF16, F32, F64] {
        let ps = Params::new().with("w", Tensor::from([1e6]).cast(stored));
        safetensors::save(&path, &ps)?;
        let error = safetensors::load(&path, &ps.to_float(DType::F16)?).unwrap_err().to_string();
        assert!(error.contains("too large for f16"), "{error}");
    }
    Ok(())
}

#[test]
fn serde_keeps_the_type() {
    for dtype in HALVES {
        let x = Tensor::from([0.1, f64::INFINITY, 6e-8]).cast(dtype);
        let text = serde_json::to_string(&x).unwrap();
        assert!(text.contains(&format!("\"{dtype}\"")), "{text}");
        assert_eq!(serde_json::from_str::<Tensor>(&text).unwrap(), x);
        assert_eq!(postcard::from_bytes::<Tensor>(&postcard::to_stdvec(&x).unwrap()).unwrap(), x);
    }
}
