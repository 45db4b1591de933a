//! Each test starts this program again, to run the ignored test of the same purpose.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use luxel::io::checkpoint;
use luxel::prelude::*;

fn child(test: &str, file: &Path, shell_prefix: &str) -> Command {
    let mut command = Command::new("sh");
    command.arg("-c").arg(format!("{shell_prefix} exec \"$0\" --ignored --exact crashes::{test}"));
    command.arg(std::env::current_exe().unwrap()).env("CHECKPOINT", file).stdout(Stdio::null());
    command
}

fn parents_file() -> PathBuf {
    std::env::var_os("CHECKPOINT").expect("another test starts this one").into()
}

fn parabola() -> Trainer<(), Tensor, Tensor, ()> {
    Trainer::from_loss(Tensor::from(1.0), Adam::new(0.1), |w, ()| Ok(w.square()))
}

#[test]
#[ignore = "another test starts this one"]
fn three_more_steps() -> Result<()> {
    let mut trainer = checkpoint::load(parents_file(), &parabola())?;
    assert_eq!(trainer.steps(), 3);
    (0..3).try_for_each(|_| trainer.step(&()).map(drop))?;
    checkpoint::save(parents_file(), &trainer)
}

#[test]
#[cfg(unix)]
fn a_new_process_resumes_bit_for_bit() -> Result<()> {
    let (folder, mut unbroken) = (tempfile::tempdir()?, parabola());
    let file = folder.path().join("run");
    (0..3).try_for_each(|_| unbroken.step(&()).map(drop))?;
    checkpoint::save(&file, &unbroken)?;
    assert!(child("three_more_steps", &file, "").status()?.success());
    (0..3).try_for_each(|_| unbroken.step(&()).map(drop))?;
    assert_eq!(checkpoint::load(&file, &parabola())?.leaves(), unbroken.leaves());
    assert!((unbroken.params().item()? - 0.414236456).abs() < 1e-9);
    Ok(())
}

fn large(value: f64) -> Tensor {
    Tensor::full([100_000], value, F64)
}

#[test]
#[ignore = "another test starts this one"]
fn save_many_times() -> Result<()> {
    (1..100_000).try_for_each(|round| checkpoint::save(parents_file(), &large(round.into())))
}

#[test]
#[cfg(unix)]
fn a_killed_writer_leaves_a_whole_checkpoint_and_no_lasting_litter() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("run");
    let sizes = || {
        std::fs::read_dir(&folder)
            .unwrap()
            .flatten()
            .filter_map(|entry| Some(entry.metadata().ok()?.len()))
    };
    checkpoint::save(&file, &large(0.0))?;
    for delay in 0..12 {
        let mut writer = child("save_many_times", &file, "").spawn()?;
        while sizes().filter(|&size| size > 0).count() < 2 {
            assert!(writer.try_wait()?.is_none(), "the writer ended by itself");
        }
        std::thread::sleep(std::time::Duration::from_millis(delay * delay));
        writer.kill().and_then(|()| writer.wait())?;
        let saved = checkpoint::load(&file, &large(0.0))?;
        assert_eq!(saved.min(..), saved.max(..));
        checkpoint::save(&file, &saved)?;
        assert_eq!(sizes().filter(|&size| size > 0).count(), 1);
    }
    Ok(())
}

#[test]
#[ignore = "another test starts this one"]
fn save_without_room() {
    let error = checkpoint::save(parents_file(), &large(2.0)).unwrap_err();
    assert_eq!(error.kind(), luxel::ErrorKind::Io);
}

/// A limit on the size of files fails a write halfway, as a full disk does.
#[test]
#[cfg(unix)]
fn a_full_disk_leaves_the_last_checkpoint() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("run");
    checkpoint::save(&file, &large(1.0))?;
    assert!(
        child("save_without_room", &file, "trap '' XFSZ; ulimit -f 100;")
            .stderr(Stdio::null())
            .status()?
            .success()
    );
    assert_eq!(checkpoint::load(&file, &large(0.0))?, large(1.0));
    assert_eq!(std::fs::read_dir(&folder)?.count(), 1);
    Ok(())
}
