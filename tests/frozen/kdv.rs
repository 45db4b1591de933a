use luxel::prelude::*;

/// The soliton of speed 1.
fn soliton(x: &Tensor, t: &Tensor) -> Tensor {
    0.5 * (1.0 - (0.5 * (x - t)).tanh().square())
}

#[derive(Clone, Tree)]
struct Points {
    inside: (Tensor, Tensor),
    edge: (Tensor, Tensor),
}

/// u_t + 6 u u_x + u_xxx = 0 inside, and the soliton's value and slope at the start and the sides.
fn loss(net: &Bound, points: &Points) -> Result<Tensor> {
    let u = |x: &Tensor, t: &Tensor| net.call(&concat([x, t], 1));
    let (x, t) = &points.inside;
    let [u0, u_x, _, u_xxx] = derivatives(|x| u(x, t), x)?;
    let [_, u_t] = derivatives(|t| u(x, t), t)?;
    let residual = u_t + 6.0 * u0 * u_x + u_xxx;

    let (x, t) = &points.edge;
    let [miss, slope] = derivatives(|x| Ok(u(x, t)? - soliton(x, t)), x)?;
    Ok(residual.square().mean(..) + (miss.square() + slope.square()).mean(..))
}

/// Solves the Korteweg–de Vries equation for x from −5 to 5 and t from 0 to 2.
pub fn run() -> Result<()> {
    let mut rng = Rng::new(0).with_dtype(F64);
    let [x, t] = rng.halton(128, 2).split(1, [1, 1]);
    let line = Tensor::linspace(0.0, 1.0, 24, F64).unsqueeze(1);
    let side = line.full_like(5.0);
    let points = Points {
        inside: (10.0 * x - 5.0, 2.0 * t),
        edge: (
            concat([10.0 * &line - 5.0, -&side, side], 0),
            concat([line.zeros_like(), 2.0 * &line, 2.0 * &line], 0),
        ),
    };

    let scaling = InputScaling::from_ranges([(-5.0, 5.0), (0.0, 2.0)])?;
    let model = chain![scaling, mlp([2, 10, 10, 1], Tanh)];
    let (ps, st) = model.setup(&mut rng);
    let mut trainer = Trainer::new(model.clone(), ps, st.clone(), Adam::new(0.01), loss);
    for _ in 0..100 {
        trainer.step(&points)?;
    }

    let ps = trainer.params().clone();
    let mut minimiser = Minimiser::new(model.clone(), ps, st.clone(), Bfgs::ss_broyden(), loss)?;
    let report = minimiser.run(&points, 300)?;

    let axes = [Tensor::linspace(-5.0, 5.0, 41, F64), Tensor::linspace(0.0, 2.0, 9, F64)];
    let [x, t] = meshgrid(axes.each_ref()).map(|grid| grid.reshape([grid.len(), 1]));
    let (u, _) = model.apply(&concat([&x, &t], 1), minimiser.params(), &st)?;
    let exact = soliton(&x, &t);
    let error = ((u - &exact).norm(..) / exact.norm(..)).item()?;
    println!("relative error {error:.1e}; {report}");
    assert!(error < 0.01);
    Ok(())
}
