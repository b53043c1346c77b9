"""The product of float32 activations with weights in bfloat16 or int8, which are widened as they are read.

Decoding is bound by memory bandwidth, so narrow weights are fast, and the arithmetic is still float32. These
kernels read a weight as the checkpoint stores it, so engine and trainer can map one copy of the file. Numba
compiles them for the CPU at hand on first use, and caches the result. The innermost loops are written in
LLVM's vectors, since the compiler would not keep their sums in registers.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import binding, ir
from numba import njit, prange
from numba.core import cgutils, config
from numba.extending import intrinsic
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Weights = NDArray[np.float32 | np.uint16 | np.int8]
"""NumPy has no bfloat16, so its bits are held in uint16."""

MULTIPLE = 32
"""Both sides of a weight must be multiples of this."""
_LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
_VECTOR = ir.VectorType(ir.FloatType(), _LANES)

_STREAMS, _ROWS = 4, 3
"""A tile of dot products: rows of the weight, and of the activations. Its sums fill AVX2's registers."""
_MANY_ROWS = 48
_PANEL, _SCALED = 2 * _LANES, 4
"""A tile of outer products: the width of a panel's rows, and the rows of numbers that scale them."""
_DEPTH, _WIDTH = 512, 128
"""The rows and columns of a weight that the backward pass widens at a time, to fit a core's second cache."""

_lock = threading.RLock()


@contextmanager
def kernel_threads() -> Iterator[None]:
    """Call parallel kernels inside it. They get PyTorch's number of threads, and one caller at a time."""
    with _lock:  # where Numba has no OpenMP, a second caller would abort the process
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, config.NUMBA_NUM_THREADS))
        if torch.get_num_threads() != threads:  # as it starts, Numba sets OpenMP's count to its own
            torch.set_num_threads(threads)
        yield


def product(x: Floats, w: Weights) -> Floats:
    """`x @ w.T`, for contiguous arrays."""
    y = np.empty((len(x), len(w)), np.float32)
    (_few_rows if len(x) < _MANY_ROWS else _many_rows)(x, w, y)
    return y


def backward_product(gradient: Floats, w: Weights) -> Floats:
    """`gradient @ w`, for contiguous arrays."""
    padded = (
        np.pad(gradient, ((0, -len(gradient) % _SCALED), (0, 0))) if len(gradient) % _SCALED else gradient
    )
    y = np.zeros((len(padded), w.shape[1]), np.float32)
    _backward(padded, w, y)
    return y[: len(gradient)]


@njit(parallel=True, nogil=True, cache=True)
def _few_rows(x: Floats, w: Weights, y: Floats) -> None:
    """A tile's rows of `w` lie far apart, and each is followed by the next tile's.

    A core reads four such long streams from memory more than twice as fast as four neighbouring rows.
    """
    for column in prange(len(w) // _STREAMS):
        for row in range(0, len(x), _ROWS):
            if len(x) - row >= _ROWS:
                _dot_products(y, x, w, row, column, _ROWS)
            elif len(x) - row == 2:
                _dot_products(y, x, w, row, column, 2)
            else:
                _dot_products(y, x, w, row, column, 1)


@njit(parallel=True, nogil=True, cache=True)
def _many_rows(x: Floats, w: Weights, y: Floats) -> None:
    """Arithmetic is the limit here. So `x` is laid out in panels, and each weight is widened only once."""
    rows, inputs = x.shape
    panels = np.empty((-(-rows // _PANEL), inputs, _PANEL), np.float32)
    for panel in prange(len(panels)):
        _fill_panel(panels[panel], x[panel * _PANEL :])
    for block in prange(len(w) // MULTIPLE):
        _multiply_block(panels, w[block * MULTIPLE : (block + 1) * MULTIPLE], y[:, block * MULTIPLE :])


@njit(cache=True)
def _fill_panel(panel: Floats, x: Floats) -> None:
    if len(x) < _PANEL:
        panel[:] = 0
    for first in range(0, x.shape[1], MULTIPLE):
        for row in range(min(_PANEL, len(x))):
            for at in range(first, first + MULTIPLE):
                panel[at, row] = x[row, at]


@njit(cache=True)
def _multiply_block(panels: Floats, w: Weights, y: Floats) -> None:
    wide = np.empty((len(w), w.shape[1] + 16), np.float32)  # padded, or its rows would share cache sets
    for column in range(len(w)):
        for at in range(0, w.shape[1], _LANES):
            _widen(wide, column, at, w, column, at)
    sums = np.empty((len(w), _PANEL), np.float32)
    for number, panel in enumerate(panels):
        sums[:] = 0
        for column in range(0, len(w), _SCALED):
            _add_outer_products(sums, wide, panel, column, 0, 0)
        for row in range(min(_PANEL, len(y) - number * _PANEL)):
            for column in range(len(w)):
                y[number * _PANEL + row, column] = sums[column, row]


@njit(parallel=True, nogil=True, cache=True)
def _backward(gradient: Floats, w: Weights, y: Floats) -> None:
    """Here the weight is laid out in panels, and each thread has columns of its own."""
    for block in prange(-(-w.shape[1] // _WIDTH)):
        _backward_block(gradient, w, y, block * _WIDTH)


@njit(cache=True)
def _backward_block(gradient: Floats, w: Weights, y: Floats, left: int) -> None:
    count = min(_WIDTH, w.shape[1] - left) // _PANEL
    for top in range(0, len(w), _DEPTH):
        depth = min(_DEPTH, len(w) - top)
        panels = np.empty((count * depth, _PANEL), np.float32)
        for row in range(depth):
            for number in range(count):
                for at in range(0, _PANEL, _LANES):
                    _widen(panels, number * depth + row, at, w, top + row, left + number * _PANEL + at)
        for row in range(0, len(y), _SCALED):
            for number in range(count):
                panel = panels[number * depth : (number + 1) * depth]
                _add_outer_products(y, gradient, panel, row, top, left + number * _PANEL)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _dot_products(_: Any, y: Any, x: Any, w: Any, row: Any, column: Any, rows: Any) -> Any:
    """Set `y[row + i, column + j * len(w) // _STREAMS]` for each i below `rows`, and each stream j."""

    def emit(context: Any, code: Any, signature: Any, values: Any) -> None:
        out, activations, weights = _Matrix.each_of(context, code, (y, x, w), values)
        index = weights.rows.type
        apart = code.udiv(weights.rows, index(_STREAMS))
        x_rows = [code.add(values[3], index(i)) for i in range(rows.literal_value)]
        w_rows = [code.add(values[4], code.mul(apart, index(j))) for j in range(_STREAMS)]
        sums = {(i, j): cgutils.alloca_once_value(code, _VECTOR(None)) for i in x_rows for j in w_rows}
        with cgutils.for_range_slice(code, index(0), weights.columns, index(_LANES)) as (at, _):
            these = {i: activations.vector(i, at) for i in x_rows}
            for j in w_rows:
                those = weights.vector(j, at)
                for i in x_rows:
                    _add_product(code, sums[i, j], these[i], those)
        kind = ir.FunctionType(_VECTOR.element, [_VECTOR.element, _VECTOR])
        total = cgutils.get_or_insert_function(code.module, kind, f"llvm.vector.reduce.fadd.v{_LANES}f32")
        for (i, j), lanes in sums.items():
            value = code.call(total, [_VECTOR.element(-0.0), code.load(lanes)], fastmath=["reassoc"])
            code.store(value, out.pointer(i, j))

    return numba.void(y, x, w, numba.intp, numba.intp, rows), emit


@intrinsic  # type: ignore[untyped-decorator]
def _add_outer_products(_: Any, y: Any, x: Any, panel: Any, row: Any, x_start: Any, y_start: Any) -> Any:
    """Add `x[j, x_start:][: len(panel)] @ panel` to `y[j, y_start:]`, for `_SCALED` j from `row` on."""

    def emit(context: Any, code: Any, signature: Any, values: Any) -> None:
        out, scales, vectors = _Matrix.each_of(context, code, (y, x, panel), values)
        index, lane = out.rows.type, ir.IntType(32)
        parts = [index(i) for i in range(0, _PANEL, _LANES)]
        rows = [code.add(values[3], index(j)) for j in range(_SCALED)]
        places = {(i, j): (j, code.add(values[5], i)) for i in parts for j in rows}
        sums = {key: cgutils.alloca_once_value(code, _VECTOR(None)) for key in places}
        with cgutils.for_range(code, vectors.rows) as loop:
            these = {i: vectors.vector(loop.index, i) for i in parts}
            for j in rows:
                scale = code.load(scales.pointer(j, code.add(values[4], loop.index)))
                one = code.insert_element(_VECTOR(None), scale, lane(0))
                repeated = code.shuffle_vector(one, one, ir.VectorType(lane, _LANES)(None))
                for i in parts:
                    _add_product(code, sums[i, j], these[i], repeated)
        for key, place in places.items():
            out.store(*place, code.fadd(out.vector(*place), code.load(sums[key])))

    return numba.void(y, x, panel, numba.intp, numba.intp, numba.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def _widen(_: Any, y: Any, y_row: Any, y_start: Any, w: Any, row: Any, start: Any) -> Any:
    """Copy one vector from `w[row, start:]` to `y[y_row, y_start:]`."""

    def emit(context: Any, code: Any, signature: Any, values: Any) -> None:
        out, weights = _Matrix.each_of(context, code, (y, w), values[::3])
        out.store(values[1], values[2], weights.vector(values[4], values[5]))

    return numba.void(y, numba.intp, numba.intp, w, numba.intp, numba.intp), emit


class _Matrix:
    """A contiguous array, as the code that is being emitted sees it."""

    def __init__(self, code: Any, array: Any) -> None:
        self._code, self._data = code, array.data
        self.rows, self.columns = cgutils.unpack_tuple(code, array.shape)

    @classmethod
    def each_of(cls, context: Any, code: Any, kinds: Any, values: Any) -> list["_Matrix"]:
        pairs = zip(kinds, values, strict=False)
        return [cls(code, context.make_array(kind)(context, code, value)) for kind, value in pairs]

    def pointer(self, row: Any, column: Any) -> Any:
        return self._code.gep(self._data, [self._code.add(self._code.mul(row, self.columns), column)])

    def vector(self, row: Any, column: Any) -> Any:
        """The elements from there on, in float32."""
        code, kind = self._code, ir.VectorType(self._data.type.pointee, _LANES)
        stored = code.load(code.bitcast(self.pointer(row, column), kind.as_pointer()), align=1)
        if kind == _VECTOR:
            return stored
        if kind.element.width == 8:
            return code.sitofp(stored, _VECTOR)
        words = ir.VectorType(ir.IntType(32), _LANES)  # a bfloat16 is the upper half of a float32
        return code.bitcast(code.shl(code.zext(stored, words), words(16)), _VECTOR)

    def store(self, row: Any, column: Any, vector: Any) -> None:
        self._code.store(vector, self._code.bitcast(self.pointer(row, column), _VECTOR.as_pointer()), align=1)


def _add_product(code: Any, total: Any, these: Any, those: Any) -> None:
    term = code.fmul(these, those, flags=["contract"])
    code.store(code.fadd(code.load(total), term, flags=["contract"]), total)
