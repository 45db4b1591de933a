//! Everything that a case may expect, computed from what it gives.

use luxel::prelude::*;
use serde_json::Value;

use crate::call::{Call, missing};
use crate::case::{Named, prefixed, under};
use crate::{control, graphs, layers, linalg, losses, ops, programs, signals};

pub fn evaluate(spec: &Value, given: &Named) -> Result<Named> {
    let call = Call(&spec["call"]);
    let output = |y: Tensor| Named::from([("out.y".to_owned(), y)]);
    match Call(spec).text("group") {
        "ops" => with_derivatives(given, |all| ops::apply(call, &under(all, "in.")).map(output)),
        "linalg" => {
            with_derivatives(given, |all| linalg::apply(call, &under(all, "in.")).map(output))
        }
        "layers" => {
            let mode = if Call(spec).flag("training") { Mode::Train } else { Mode::Test };
            let mut results = with_derivatives(given, |all| Ok(layers::apply(call, mode, all)?.0))?;
            results.extend(layers::apply(call, mode, given)?.1);
            Ok(results)
        }
        "losses" => with_derivatives(given, |all| {
            losses::loss(call, &all["in.x"], &all["in.target"]).map(output)
        }),
        "signals" => {
            with_derivatives(given, |all| signals::apply(call, &under(all, "in.")).map(output))
        }
        "graphs" => with_derivatives(given, |all| graphs::apply(call, all).map(output)),
        "control" => with_derivatives(given, |all| control::apply(call, all)),
        "optim" => programs::optimise(call, given).map(|results| prefixed("out.", &results)),
        "seeds" | "nested" => programs::run(call, given).map(|results| prefixed("out.", &results)),
        group => Err(missing(format_args!("the group {group}"))),
    }
}

/// The outputs of `f`, and each derivative for which the case gives seeds.
fn with_derivatives(given: &Named, f: impl Fn(&Named) -> Result<Named>) -> Result<Named> {
    let (tangents, cotangents) = (under(given, "tan."), under(given, "cot."));
    let mut results = f(given)?;
    if tangents.is_empty() {
        return Ok(results);
    }
    let active: Named = tangents.keys().map(|name| (name.clone(), given[name].clone())).collect();
    let of_active = |active: &Named| f(&given.clone().into_iter().chain(active.clone()).collect());
    results.extend(prefixed("jvp.", &jvp(of_active, &active, &tangents)?.1));
    if !cotangents.is_empty() {
        let pulled = |active: &Named| vjp(of_active, active)?.1.call(&cotangents);
        results.extend(prefixed("vjp.", &pulled(&active)?));
        results.extend(prefixed("hvp.", &jvp(pulled, &active, &tangents)?.1));
    }
    Ok(results)
}
