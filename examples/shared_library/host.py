"""Calls the shared library from Python: first wrongly, and then from several threads at once."""

import argparse
import ctypes
import sys
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_char_p, c_double, c_size_t, c_void_p
from pathlib import Path

INPUTS = 2
OUTPUTS = 1


class SurrogateError(Exception):
    """A status of surrogate.h other than SURROGATE_OK, with its message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"status {status}: {message}")
        self.status = status


def open_library(path: Path) -> ctypes.CDLL:
    """Declares the functions of surrogate.h. A result is an int unless it is declared."""
    library = ctypes.CDLL(str(path.resolve()))
    doubles = POINTER(c_double)
    library.surrogate_new.argtypes = [POINTER(c_void_p)]
    library.surrogate_from_bytes.argtypes = [c_char_p, c_size_t, POINTER(c_void_p)]
    library.surrogate_predict.argtypes = [c_void_p, doubles, c_size_t, doubles, c_size_t]
    library.surrogate_free.argtypes = [c_void_p]
    library.surrogate_free.restype = None
    library.surrogate_last_error.restype = c_char_p
    return library


def check(library: ctypes.CDLL, status: int) -> None:
    if status != 0:
        raise SurrogateError(status, library.surrogate_last_error().decode())


class Surrogate:
    """The network, with its built-in weights or those of a safetensors file. Threads may share one."""

    def __init__(self, library: ctypes.CDLL, weights: bytes | None = None) -> None:
        self._library = library
        self._handle = c_void_p()
        if weights is None:
            check(library, library.surrogate_new(byref(self._handle)))
        else:
            check(library, library.surrogate_from_bytes(weights, len(weights), byref(self._handle)))
        # A daemon thread may still be predicting at exit, so the handle is not freed then.
        weakref.finalize(self, library.surrogate_free, self._handle).atexit = False

    def predict(self, samples: Sequence[float]) -> list[float]:
        """The results for samples that follow one another. ctypes releases the GIL meanwhile."""
        x = (c_double * len(samples))(*samples)
        y = (c_double * (len(samples) // INPUTS * OUTPUTS))()
        check(self._library, self._library.surrogate_predict(self._handle, x, len(x), y, len(y)))
        return list(y)


def show_failure(call: Callable[[], object]) -> None:
    try:
        call()
    except SurrogateError as error:
        print(error)
    else:
        sys.exit("a call that should fail did not")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="the path of libshared_library.so")
    parser.add_argument("--weights", type=Path, help="a safetensors file to use, not the built-in weights")
    args = parser.parse_args()
    try:
        library = open_library(args.library)
        surrogate = Surrogate(library, args.weights.read_bytes() if args.weights else None)
    except (OSError, SurrogateError) as error:
        sys.exit(f"error: {error}")

    show_failure(lambda: surrogate.predict([0.0, 0.0, 0.0]))
    show_failure(lambda: Surrogate(library, b"oops"))
    show_failure(lambda: check(library, library.surrogate_test_panic()))

    samples = [(0.5 * i, 1.0) for i in range(4)]
    with ThreadPoolExecutor(len(samples)) as pool:
        for (angle, velocity), [acceleration] in zip(samples, pool.map(surrogate.predict, samples)):
            print(f"{angle:.17g} {velocity:.17g} -> {acceleration:.17g}")


if __name__ == "__main__":
    main()
