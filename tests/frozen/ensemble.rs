use luxel::prelude::*;

const MEMBERS: usize = 5;

/// Trains five networks at once, each on its own noise. They disagree far from the data.
pub fn run() -> Result<()> {
    let (model, mut rng) = (mlp([1, 16, 1], Tanh), Rng::new(0));
    let (members, states): (Vec<_>, Vec<_>) = (0..MEMBERS).map(|_| model.setup(&mut rng)).unzip();
    let (stacked, st) = (Params::stack_trees(&members)?, states[0].clone());
    let x = Tensor::linspace(-1.0, 1.0, 40, F32).unsqueeze(1);
    let truth = (3.0 * &x).sin();
    let batch = (x.clone(), &truth + 0.05 * rng.normal([MEMBERS, 40, 1]));

    let (net, state) = (model.clone(), st.clone());
    let loss = move |stacked: &Params, (x, targets): &(Tensor, Tensor)| {
        let member = |(ps, y): &(Params, Tensor)| mse(&net.apply(x, ps, &state)?.0, y);
        let each = vmap(member, &(stacked.clone(), targets.clone()))?;
        Ok((each.sum(..), each))
    };
    let mut trainer = Trainer::from_loss(stacked, Adam::new(0.02), loss);

    // The sum keeps the members apart, so the first takes the steps that it would take alone.
    let (ps, own) = (members[0].clone(), (x.clone(), batch.1.at(0, 0)));
    let mut alone = Trainer::new(model.clone(), ps, st.clone(), Adam::new(0.02), supervised(mse));
    for _ in 0..10 {
        trainer.step(&batch)?;
        alone.step(&own)?;
    }
    let first = &trainer.params().unstack_trees()?[0];
    let gap = first.zip_leaves(alone.params(), |a, b| a - b)?.tree_norm()?.item()?;
    assert!(gap < 1e-3);

    for _ in 0..290 {
        trainer.step(&batch)?;
    }
    let (_, each) = trainer.evaluate(&batch)?;
    assert_eq!(each.shape(), [MEMBERS]);
    assert!(each.max(..).item()? < 0.05);

    let predict = |x: &Tensor| vmap(|ps| Ok(model.apply(x, ps, &st)?.0), trainer.params());
    let error = mse(&predict(&x)?.mean(0), &truth)?.item()?;
    let spread = |x: &Tensor| predict(x)?.std(0, 1).mean(..).item();
    let (near, far) = (spread(&x)?, spread(&(&x + 5.0))?);
    println!("gap {gap:.1e}, error {error:.1e}, spread {near:.3} near and {far:.3} far");
    assert!(error < 0.02 && far > 3.0 * near);
    Ok(())
}
