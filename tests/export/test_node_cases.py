"""ONNX's own node tests. Each must pass, at its own tolerance, or be refused.

With `-v`, this lists the refusals.
"""

import os
import sys
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from imported import Refused, assert_same, run_luxel
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

LEAST_PASSED = 1650
LEAST_PASSED_COMPILED = 1300


def by_name(ports, values):
    arrays = (numpy_helper.to_array(x) if isinstance(x, TensorProto) else x for x in values)
    return {port.name: np.asarray(x) for port, x in zip(ports, arrays)}


def outcome(case, compiled):
    """One of "passed", "refused" and "failed", with the reason."""
    graph = case.model.graph
    has_only_tensors = all(port.type.HasField("tensor_type") for port in graph.input)
    try:
        for inputs, outputs in case.data_sets:
            # An archive cannot hold a sequence, and the model is refused before its inputs are read.
            given = by_name(graph.input, inputs) if has_only_tensors else {}
            actual = run_luxel(case.model.SerializeToString(), given, compiled)
            assert_same(actual, by_name(graph.output, outputs), case.rtol, case.atol)
    except Refused as refusal:
        return "refused", str(refusal)
    except AssertionError as failure:
        return "failed", str(failure)
    return "passed", ""


class NodeCases(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            cls.cases = collect_testcases(None)

    def count_passed(self, compiled):
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            outcomes = list(pool.map(lambda case: outcome(case, compiled), self.cases))
        for case, (kind, reason) in zip(self.cases, outcomes):
            if kind == "refused" and "-v" in sys.argv:
                print(f"{case.name}: {' '.join(reason.split())}")
            with self.subTest(case.name):
                self.assertNotEqual(kind, "failed", reason)
        passed = sum(kind == "passed" for kind, _ in outcomes)
        print(f"{passed} of {len(self.cases)} node tests pass{' compiled' * compiled}")
        return passed

    def test_eager(self):
        self.assertGreaterEqual(self.count_passed(compiled=False), LEAST_PASSED)

    def test_compiled(self):
        """Fewer pass, since many of the tests give a shape or an axis as an input."""
        self.assertGreaterEqual(self.count_passed(compiled=True), LEAST_PASSED_COMPILED)


if __name__ == "__main__":
    unittest.main()
