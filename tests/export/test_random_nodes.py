"""Random nodes must give ONNX Runtime's values, eagerly and compiled, or be refused.

Where Luxel differs from ONNX Runtime, it must agree with ONNX's reference. No node may cause a panic,
valid or not. LUXEL_RANDOM_NODES sets how many are drawn from each family, and LUXEL_SEED the seed.
"""

import os
import random
import sys
import unittest
import warnings
from collections import Counter
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import numpy as np
from imported import Refused, assert_same, run_luxel, run_onnxruntime
from onnx import helper, numpy_helper, printer
from onnx.reference import ReferenceEvaluator
from random_nodes import FAMILIES

COUNT = int(os.environ.get("LUXEL_RANDOM_NODES", 60))
SEED = int(os.environ.get("LUXEL_SEED", 0))


def port(name, array):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)


def draw(family):
    """A model whose outputs have no types yet, and its input. The node's other inputs are initializers."""
    opset = random.randint(7, 26)
    op, inputs, attributes, outputs = family(opset)
    names = ["" if x is None else f"in/{index}:0" for index, x in enumerate(inputs)]
    while not names[-1]:
        names.pop()
    results = [f"out/{index}.y:0" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        family.__name__,
        [port(names[0], inputs[0])],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(x, name) for name, x in zip(names[1:], inputs[1:]) if name],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    return model, {names[0]: inputs[0]}


def compare(actual, expected, model, inputs):
    """Gives the name of the implementation that Luxel agrees with."""
    try:
        assert_same(actual, expected, rtol=1e-4, atol=1e-4)
        return "as ONNX Runtime"
    except AssertionError as difference:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                reference = ReferenceEvaluator(model).run(None, inputs)
            assert_same(actual, dict(zip(expected, map(np.asarray, reference))), rtol=1e-4, atol=1e-4)
        except Exception:
            raise difference from None
        return "as the reference"


class Runtime:
    """ONNX Runtime in a process of its own, since some invalid nodes crash it."""

    def __init__(self):
        self.pool = ProcessPoolExecutor(1)

    def run(self, model, inputs):
        """The outputs, or none if the node is not valid."""
        error = (future := self.pool.submit(run_onnxruntime, model.SerializeToString(), inputs)).exception()
        if isinstance(error, BrokenProcessPool):
            self.pool = ProcessPoolExecutor(1)
        return {} if error else future.result()


def outcome(model, inputs, expected):
    for output in model.graph.output:
        output.CopyFrom(port(output.name, expected.get(output.name, *inputs.values())))
    try:
        results = [run_luxel(model.SerializeToString(), inputs)]
    except Refused as refusal:
        if expected and "-v" in sys.argv:
            print(" ".join(str(refusal).split()))
        return "refused" if expected else "invalid"
    try:
        results.append(run_luxel(model.SerializeToString(), inputs, compiled=True))
    except Refused as refusal:
        assert "no values" in str(refusal) or not expected, f"only when compiled, {refusal}"
    return [compare(actual, expected, model, inputs) for actual in results][0] if expected else "invalid"


class RandomNodes(unittest.TestCase):
    def test_families(self):
        outcomes, runtime = Counter(), Runtime()
        for family in FAMILIES:
            random.seed(f"{family.__name__} {SEED}")
            np.random.seed(SEED)
            for _ in range(COUNT):
                model, inputs = draw(family)
                shapes = [x.shape for x in inputs.values()] + [x.dims for x in model.graph.initializer]
                node = printer.to_text(model.graph.node[0]).strip()
                with self.subTest(f"{node} on {shapes} in opset {model.opset_import[0].version}"):
                    outcomes[outcome(model, inputs, runtime.run(model, inputs))] += 1
        print(dict(outcomes))
        self.assertGreater(outcomes["as ONNX Runtime"], 10 * outcomes["refused"])


if __name__ == "__main__":
    unittest.main()
