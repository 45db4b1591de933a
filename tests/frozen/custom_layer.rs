use luxel::prelude::*;

/// x + sin²(ax)/a, with an a for each feature. It counts the samples that it is trained on.
#[derive(Clone)]
struct Snake(usize);

impl Layer for Snake {
    fn setup(&self, rng: &mut Rng) -> (Params, State) {
        let ps = Params::new().with("a", 1.0 + rng.uniform([self.0]));
        (ps, State::new().with("samples", Tensor::from(0_i64)))
    }

    fn apply(&self, x: &Tensor, ps: &Params, st: &State) -> Result<(Tensor, State)> {
        if x.rank() != 2 || x.shape()[1] != self.0 {
            let message = format!("expected shape [batch, {}], got {:?}", self.0, x.shape());
            return Err(Error::new(ErrorKind::Shape, message).in_layer("Snake"));
        }
        let (a, mut next) = (ps.get("a")?, st.clone());
        if st.mode() == Mode::Train {
            next.insert("samples", st.get("samples")? + x.shape()[0] as f64);
        }
        Ok((x + (a * x).sin().square() / a, next))
    }

    fn describe(&self) -> Description {
        Description::new(format!("Snake({})", self.0))
    }
}

#[derive(Clone, Layer)]
struct Block {
    dense: Dense,
    snake: Snake,
    #[layer(skip)]
    gain: f64,
}

impl Block {
    fn forward(&self, this: &Fields, x: &Tensor) -> Result<Tensor> {
        Ok(self.gain * this.call(&self.snake, &this.call(&self.dense, x)?)?)
    }
}

/// Checks and trains a model that holds a layer of each kind that a user can write.
pub fn run() -> Result<()> {
    let head = Compact::new()
        .layer("dense", Dense::new(8, 1))
        .param("gain", [], Init::ones())
        .forward(|this, x: &Tensor| Ok(this.param("gain")? * this.call("dense", x)?));
    let block = Block { dense: Dense::new(8, 8), snake: Snake(8), gain: 0.5 };
    let model =
        chain!["lift" => Dense::new(1, 8), "block" => SkipConnection::new(block), "head" => head];
    let mut rng = Rng::new(0).with_dtype(F64);
    let (ps, st) = model.setup(&mut rng);
    assert_eq!(ps.element_count(), 16 + 72 + 8 + 9 + 1);
    assert!(summary(&model, &ps, &st).contains("Snake(8)"));

    let at = (ps.clone(), rng.normal([3, 1]));
    check_derivatives(|(ps, x)| Ok(model.apply(x, ps, &st)?.0), &at, 2)?;

    let narrow = chain!["snake" => Snake(3)];
    let (narrow_ps, narrow_st) = narrow.setup(&mut rng);
    let error = narrow.apply(&rng.normal([5, 2]), &narrow_ps, &narrow_st).unwrap_err();
    assert_eq!((error.kind(), error.path()), (ErrorKind::Shape, Some("snake")));

    let x = Tensor::linspace(-2.0, 2.0, 64, F64).unsqueeze(1);
    let batch = (x.clone(), (3.0 * &x).sin() + 0.5 * x);
    let recipe = Adam::new(0.02).schedule(Schedule::cosine(300, 0.05));
    let mut trainer = Trainer::new(model, ps.clone(), st, recipe, supervised(mse));
    for _ in 0..300 {
        trainer.step(&batch)?;
    }
    let loss = trainer.evaluate(&batch)?.item()?;
    println!("mean squared error {loss:.1e}");
    assert!(loss < 0.02);
    assert_ne!(trainer.params()["block.snake.a"], ps["block.snake.a"]);
    assert_eq!(trainer.state()["block.snake.samples"].item()?, 300.0 * 64.0);
    Ok(())
}
