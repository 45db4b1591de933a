//! Event files, as TensorBoard's own reader sees them.

use std::process::Command;

use luxel::prelude::*;

const READER: &str = "
import sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1]).Reload()
for tag in ('loss', 'größe/' + 'x' * 200):
    print([(event.step, event.value) for event in events.Scalars(tag)])
";

#[test]
#[ignore = "needs LUXEL_PYTHON, a Python with tensorboard"]
fn a_crashed_and_resumed_run_shows_each_epoch_once() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let run = |crash: usize| {
        let mut trainer =
            Trainer::from_loss(Tensor::from(0.0), Descent::new(1.0), |p, x: &Tensor| {
                Ok(p * x.sum(..))
            });
        let mut loader = DataLoader::new(&Tensor::ones([100], F64), 1)?;
        let fit = trainer.fit(&mut loader, 4).checkpoint(folder.path().join("run"), 160);
        let recording = fit.tensorboard(folder.path().join("logs")).on_epoch(|epoch| {
            epoch.record(format!("größe/{}", "x".repeat(200)), crash as f64);
            Ok(())
        });
        let fails = |steps| {
            if steps == crash { Err(std::io::Error::other("crash").into()) } else { Ok(()) }
        };
        recording.on_step(|step| fails(step.trainer().steps())).run()
    };
    assert!(run(310).is_err() && run(0).is_ok());
    let python = std::env::var_os("LUXEL_PYTHON").expect("LUXEL_PYTHON is set");
    let output =
        Command::new(python).args(["-c", READER]).arg(folder.path().join("logs")).output()?;
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "[(100, -49.5), (200, -149.5), (300, -249.5), (400, -349.5)]\n[(100, 310.0), (200, 0.0), (300, 0.0), (400, 0.0)]\n",
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}
