//! SciPy's `savemat` wrote the files, with compression. Beside `x`, `mixed.mat` holds text, cells and the like.

use luxel::io::mat::{self, ReadOptions};
use luxel::prelude::*;

use super::file;

#[test]
fn arrays_keep_their_shapes_types_and_values() -> Result<()> {
    let arrays = mat::read(file("arrays.mat"))?;
    assert_eq!(arrays["cube"], Tensor::arange(24).reshape([2, 3, 4]).cast(F64));
    assert_eq!(arrays["scalar"], Tensor::from([[0.1]]));
    assert_eq!(arrays["single"], Tensor::from([[0.0_f32, 0.25, 0.5], [0.75, 1.0, 1.25]]));
    assert_eq!(arrays["logical"], Tensor::from([[false, true, false], [true, false, true]]));
    assert_eq!(arrays["int16"], Tensor::from([[-2_i64, -1, 0], [1, 2, 3]]));
    assert_eq!(arrays["uint8"], Tensor::from([[0_u8, 50, 100], [150, 200, 250]]));

    let options = ReadOptions::new().only(["x"]).decompression_limit(1000);
    assert_eq!(options.read(file("mixed.mat"))?, [("x".into(), [[1.0, 2.0]].into())].into());
    Ok(())
}
