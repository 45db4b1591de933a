use luxel::io::safetensors::{load_model, save_model};
use luxel::prelude::*;

/// A damped pendulum's angle and speed after three seconds, by the semi-implicit Euler method.
fn swing(angle: f32, acceleration: impl Fn([f32; 2]) -> Result<f32>) -> Result<[f32; 2]> {
    (0..150).try_fold([angle, 0.0], |[angle, speed], _| {
        let speed = speed + 0.02 * acceleration([angle, speed])?;
        Ok([angle + 0.02 * speed, speed])
    })
}

/// Learns a pendulum's acceleration, saves it, loads it, and simulates with it on four threads.
pub fn run() -> Result<()> {
    let mut rng = Rng::new(0);
    let x = 4.0 * rng.latin_hypercube(640, 2) - 2.0;
    let [angle, speed] = x.split(1, [1, 1]);
    let (train, validation) = split_samples(&(x, -angle.sin() - 0.2 * speed), 0.8)?;

    let build = |scaling: InputScaling| chain![scaling, mlp([2, 16, 1], Tanh)];
    let model = build(InputScaling::fit(&train.0)?);
    let (ps, st) = model.setup(&mut rng);
    let recipe = AdamW::new(0.05).clip_global_norm(1.0).schedule(Schedule::one_cycle(320));
    let objective =
        supervised(|y, target| Ok((mse(y, target)?, Params::new().with("mae", mae(y, target)?))));
    let mut trainer = Trainer::new(model, ps, st, recipe, objective);

    let folder = tempfile::tempdir()?;
    let [weights, log] = ["model.safetensors", "history.csv"].map(|name| folder.path().join(name));
    let history = trainer
        .fit(&mut DataLoader::new(&train, 64)?.shuffle(rng), 40)
        .validate(DataLoader::new(&validation, 128)?)
        .stop_early(Plateau::new("val_loss", 20))
        .csv(&log)
        .quiet()
        .run()?;
    let held_out = history.last("val_mae").unwrap();
    assert!(held_out < 0.15);
    assert_eq!(luxel::io::csv::read(&log)?.tensor(&["val_loss"])?.shape(), [history.epochs(), 1]);
    save_model(&weights, trainer.params(), trainer.state())?;

    // The file brings the inputs' statistics along.
    let model = build(InputScaling::new(2));
    let (ps, st) = model.setup(&mut Rng::new(1));
    let (ps, st) = load_model(&weights, &ps, &st)?;
    assert_eq!(ps.leaves(), trainer.params().leaves());
    let predictor = Predictor::new(model, &ps, &st)?;
    let learnt = |state: [f32; 2]| {
        let mut acceleration = [0.0];
        predictor.call_into(&state, [1, 2], &mut acceleration)?;
        Ok(acceleration[0])
    };

    let starts = [-1.5, -0.5, 0.5, 1.5];
    let ends = std::thread::scope(|scope| {
        let threads = starts.map(|start| scope.spawn(move || swing(start, learnt)));
        threads.map(|thread| thread.join().unwrap())
    });
    let mut error = 0_f32;
    for (start, end) in starts.into_iter().zip(ends) {
        let (end, exact) = (end?, swing(start, |[angle, speed]| Ok(-angle.sin() - 0.2 * speed))?);
        assert_eq!(end, swing(start, learnt)?);
        error = error.max((end[0] - exact[0]).hypot(end[1] - exact[1]));
    }
    println!("held-out mean error {held_out:.4}, largest error of a simulation {error:.4}");
    assert!(error < 0.3);
    Ok(())
}
