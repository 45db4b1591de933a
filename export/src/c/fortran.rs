//! A Fortran module that declares a library's functions, through `iso_c_binding`.

use super::entry::{Argument, Entry};
use super::status::STATUSES;
use super::syntax::{Scalar, fill, wrapped};

/// Fortran 2008's limit.
const MAX_RANK: usize = 15;

fn type_name(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::F64 => "real(c_double)",
        Scalar::I64 => "integer(c_int64_t)",
        Scalar::F32 => "real(c_float)",
        Scalar::U8 => "integer(c_int8_t)",
        Scalar::Bool => "logical(c_bool)",
    }
}

/// A default integer has 32 bits.
fn extent(len: usize) -> String {
    if i32::try_from(len).is_ok() { len.to_string() } else { format!("{len}_c_int64_t") }
}

fn declaration(intent: &str, x: &Argument) -> String {
    let reversed = x.shape.iter().rev().map(|&len| extent(len));
    let axes = match x.shape.len() {
        0 => String::new(),
        ..=MAX_RANK => format!("({})", Vec::from_iter(reversed).join(",")),
        _ => format!("({})", extent(x.len())),
    };
    let (kind, array) = (
        format!("      {}, intent({intent}) ::", type_name(x.scalar)),
        x.identifier.clone() + &axes,
    );
    if array.len() > 80 {
        format!("{kind} &\n        {array}\n")
    } else {
        format!("{kind} {array}\n")
    }
}

fn scratch_type(entry: &Entry) -> String {
    let member = |(scalar, len)| {
        format!("    {} :: {}({})\n", type_name(scalar), scalar.suffix(), extent(len))
    };
    let members: String = entry.scratch_arrays().into_iter().map(member).collect();
    format!("  type, bind(c) :: {}_scratch\n{members}  end type\n\n", entry.symbol)
}

fn interface(Entry { symbol, inputs, outputs, .. }: &Entry) -> String {
    let names = inputs.iter().chain(outputs).map(|x| &x.identifier[..]).chain(["scratch"]);
    let names = wrapped(names, " &\n        ");
    // A failed call leaves the outputs as they were, which `out` would not promise.
    let inputs = inputs.iter().map(|x| declaration("in", x));
    let arguments: String = inputs.chain(outputs.iter().map(|y| declaration("inout", y))).collect();
    format!(
        "    function {symbol}( &
        {names}) &
        result(status) bind(c, name=\"{symbol}\")
      import
{arguments}      type({symbol}_scratch), intent(inout) :: scratch
      integer(c_int) :: status
    end function
"
    )
}

pub fn module(library: &str, entries: &[Entry]) -> String {
    let status = |(number, (name, message)): (usize, &(&str, &str))| {
        format!(
            "  ! {message}\n  integer(c_int), parameter :: {library}_{} = {number}\n",
            name.to_lowercase()
        )
    };
    let places = [
        ("library", library.to_owned()),
        ("statuses", STATUSES.iter().enumerate().map(status).collect()),
        ("types", entries.iter().map(scratch_type).collect()),
        ("interfaces", Vec::from_iter(entries.iter().map(interface)).join("\n")),
    ];
    fill(include_str!("module.f90"), &places)
}
