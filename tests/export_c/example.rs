//! The `export_c` example, with each of its hosts.

use luxel::prelude::*;

use crate::c_host::run_in;

#[test]
#[ignore = "needs cc, gfortran, and LUXEL_PYTHON, a Python with casadi"]
fn the_hosts_agree_and_notice_a_wrong_weight() -> Result<()> {
    let (folder, root) = (tempfile::tempdir()?, env!("CARGO_MANIFEST_DIR"));
    let run = |command: &str| String::from_utf8_lossy(&run_in(folder.path(), command)).into_owned();
    run(&format!(
        "'{}' run --quiet --manifest-path '{root}/Cargo.toml' --example export_c -- --out .",
        env!("CARGO")
    ));
    let hosts = [
        "cc -std=c99 -Wall -Wextra -Wpedantic -Werror ./*.c -lm && ./a.out",
        "cc -c surrogate.c && gfortran -std=f2008 -Wall -Werror surrogate_mod.f90 fortran_host.f90 surrogate.o && ./a.out",
    ];
    for host in hosts {
        assert!(run(host).starts_with("the value and the Jacobian agree"));
    }

    run("cc -O2 -shared -fPIC surrogate.c -lm -o surrogate.so");
    let printed =
        run(&format!("\"$LUXEL_PYTHON\" '{root}/examples/export_c/optimise.py' surrogate.so"));
    let minimum: Vec<f64> = printed
        .lines()
        .last()
        .into_iter()
        .flat_map(str::split_whitespace)
        .flat_map(str::parse)
        .collect();
    assert!((minimum[0] - 0.3).hypot(minimum[1] + 0.2) < 0.1, "{printed}");

    run("sed -i '/luxel_constant_0.. =/{n;s/^ */    0.01f + /}' surrogate.c");
    for host in hosts {
        assert!(run(&format!("{host}; echo status $?")).ends_with("status 1\n"));
    }
    Ok(())
}
