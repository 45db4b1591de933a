//! The header, the Fortran module and CasADi's convention, as their users meet them.

use std::collections::BTreeMap;

use luxel::export::{CLibrary, Function};
use luxel::prelude::*;

use crate::c_host::{COMPILERS, run_in};

const FORTRAN: &str = "gfortran -std=f2008 -Wall -Wextra -Werror";

#[test]
#[ignore = "needs gcc, clang and gfortran"]
fn any_name_stays_text() -> Result<()> {
    let names = [
        "*/ int main; /*",
        "a\\",
        "??/",
        "line\nbreak",
        "",
        "x",
        "X",
        "é",
        "${library}",
        "\"&!",
        "luxel_exp_f32(",
        &"n".repeat(300),
    ];
    let inputs: BTreeMap<_, _> =
        names.iter().map(|name| (name.to_string(), Tensor::zeros([2; 15], F32))).collect();
    let function = Function::new(|x: &BTreeMap<String, Tensor>| Ok(x.clone()), &inputs);
    let scalars =
        Function::new(|x: &[Tensor; 12]| Ok(stack(x, 0).sum(..)), &[0.0; 12].map(Tensor::from))
            .input_names(names);
    let folder = tempfile::tempdir()?;
    let (library, name) = ("l".repeat(24), "f".repeat(24));
    CLibrary::new(&library)
        .function(name, function)
        .casadi("g", scalars)
        .fortran()
        .save(&folder)?;
    for compiler in COMPILERS {
        run_in(
            folder.path(),
            &format!("{compiler} -Wall -Wextra -Werror -fsyntax-only {library}.c"),
        );
    }
    run_in(folder.path(), &format!("{FORTRAN} -c {library}_mod.f90"));
    let header = std::fs::read_to_string(folder.path().join(format!("{library}.h")))?;
    assert!(header.contains("%2A%2F int main%3B %2F%2A") && !header.contains("*/ int main"));
    Ok(())
}

#[test]
#[ignore = "needs gcc and nm"]
fn outputs_may_overwrite_inputs_and_only_libm_is_needed() -> Result<()> {
    let swap = Function::new(
        |(a, b): &(Tensor, Tensor)| Ok((b.clone(), a.transpose(), a.log())),
        &(Tensor::eye(2, F64), Tensor::eye(2, F64)),
    );
    let folder = tempfile::tempdir()?;
    CLibrary::new("unit").function("swap", swap).save(&folder)?;
    let host = r#"#include <stdio.h>
        #include "unit.h"
        int main() {
            double a[] = {1, 2, 3, 4}, b[] = {5, 6, 7, 8}, c[4];
            unit_swap_scratch scratch;
            printf("%s", unit_message(unit_swap(a, b, a, b, c, &scratch)));
            for (int i = 0; i < 4; i++) printf(" %g %g", a[i], b[i]);
        }"#;
    std::fs::write(folder.path().join("host.cpp"), host)?;
    let printed = run_in(
        folder.path(),
        "gcc -std=c99 -O2 -c unit.c && g++ host.cpp unit.o -o host && ./host",
    );
    assert_eq!(printed, b"success 5 1 6 3 7 2 8 4");
    // Nothing is writable, and only libm and the memcpy family are imported.
    assert_eq!(
        run_in(
            folder.path(),
            "nm unit.o | awk '$(NF-1) !~ /[tTrR]/ && $NF !~ /^mem/ { print $NF }'"
        ),
        b"log\n"
    );
    Ok(())
}

#[test]
#[ignore = "needs gcc and gfortran"]
fn fortran_sees_the_axes_in_reverse() -> Result<()> {
    let f = |(x, rows, keep, scale): &(Tensor, Tensor, Tensor, Tensor)| {
        Ok((scale * keep.select(x.index_select(0, rows)?, 0.0), x.cast(U8)))
    };
    let like = (
        Tensor::zeros([3, 2], F64),
        Tensor::zeros([1], I64),
        Tensor::from([true, true]),
        Tensor::from(0.0),
    );
    let folder = tempfile::tempdir()?;
    CLibrary::new("unit").function("pick", Function::new(f, &like)).fortran().save(&folder)?;
    let host = "program host
        use, intrinsic :: iso_c_binding
        use unit_mod
        type(unit_pick_scratch), allocatable :: scratch
        real(c_double) :: x(2, 3), y(2, 1)
        integer(c_int8_t) :: bytes(2, 3)
        logical(c_bool) :: keep(2) = [.false._c_bool, .true._c_bool]
        allocate(scratch)
        x = reshape([1, 2, 3, 4, 5, 6], [2, 3])
        if (unit_pick(x, [2_c_int64_t], keep, 10.0_c_double, y, bytes, scratch) /= unit_ok) stop 1
        if (unit_pick(x, [3_c_int64_t], keep, 20.0_c_double, y, bytes, scratch) /= unit_bad_index) stop 2
        print '(3(i0, 1x))', nint(y), bytes(1, 2)
        end program\n";
    std::fs::write(folder.path().join("host.f90"), host)?;
    let printed = run_in(
        folder.path(),
        &format!("gcc -c unit.c && {FORTRAN} unit_mod.f90 host.f90 unit.o -o host && ./host"),
    );
    assert_eq!(String::from_utf8_lossy(&printed).trim(), "0 60 3");
    Ok(())
}

#[test]
#[ignore = "needs gcc, and LUXEL_PYTHON, a Python with casadi"]
fn casadi_gets_the_derivatives_of_its_own_expressions() -> Result<()> {
    let f = |(matrix, x): &(Tensor, Tensor)| {
        Ok((matrix.matmul(&x.unsqueeze(1)).tanh(), (x.sin() * matrix.at(0, 1)).sum(..)))
    };
    let decay =
        Ode::new(Solver::adaptive(Tsit5).tolerances(1e-12, 1e-12), |_, y: &Tensor, k: &Tensor| {
            Ok(-k * y)
        });
    let end = |p: &Tensor| decay.solve_final(&p.at(0, 0), &p.at(0, 1), [0.0, 1.0]);
    let folder = tempfile::tempdir()?;
    CLibrary::new("unit")
        .casadi("f", Function::new(f, &(Tensor::zeros([2, 3], F64), Tensor::zeros([3], F64))))
        .casadi("decay", Function::new(end, &Tensor::zeros([2], F64)))
        .save(&folder)?;
    std::fs::write(folder.path().join("check.py"), include_str!("check_casadi.py"))?;
    let python = std::env::var("LUXEL_PYTHON").expect("LUXEL_PYTHON is set");
    let command = format!(
        "gcc -std=c99 -Wall -Wextra -Wpedantic -Werror -shared -fPIC unit.c -lm -o unit.so && '{python}' check.py"
    );
    assert_eq!(run_in(folder.path(), &command), b"agreed\n");
    Ok(())
}
