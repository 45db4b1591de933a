//! A model on a GPU leaves as the same files as on the CPU.

use luxel::export::{CLibrary, Function, OnnxFile, OnnxModel};
use luxel::prelude::*;

use crate::{assert_agree, gpu};

#[test]
fn a_model_exports_from_a_gpu() -> Result<()> {
    let model = chain![Dense::new(3, 4).activation(Gelu), LayerNorm::new([4]), Dense::new(4, 1)];
    let on_cpu = (model.setup(&mut Rng::new(0)), Rng::new(1).normal([5, 3]));
    let source = |((ps, st), x): &((Params, State), Tensor)| -> Result<String> {
        let folder = tempfile::tempdir()?;
        let slopes = Function::new(|x| gradient(|x| Ok(model.apply(x, ps, st)?.0), x), x);
        CLibrary::new("net").function("slopes", slopes).save(&folder)?;
        Ok(std::fs::read_to_string(folder.path().join("net.c"))?)
    };
    let on_gpu = on_cpu.to_device(&gpu())?;
    assert_eq!(source(&on_gpu)?, source(&on_cpu)?);

    let ((ps, st), x) = &on_gpu;
    let bytes = OnnxFile::new(Function::of_model(&model, ps, st, x)).dynamic_batch().to_bytes()?;
    let imported = OnnxModel::from_bytes(&bytes)?;
    let (own, none) = imported.setup(&mut Rng::new(0));
    assert_agree(&model.apply(x, ps, st)?.0, &imported.apply(&on_cpu.1, &own, &none)?.0);
    Ok(())
}
