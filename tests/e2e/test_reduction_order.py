"""A StableHLO reduction may group its elements as it likes, but must keep their order."""

import numpy as np
import pytest
from compiling import Compiled
from exporting import exported, lowered
from jax import lax
from tensors import assert_same, numbers

EXPORTS = {"static": lowered, "dynamic": exported("m, n")}


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("sizes", [(5, 4), (67, 131), (3, 140_001)], ids=str)
def test_argmax_gives_the_first_nan(run, target, sizes, export):
    def function(x):
        places = [x.argmax(1), x.argmin(1), x.argmax(0), x.argmax()]
        return [place.astype(np.int32) for place in places]

    x = numbers(*sizes)
    x[np.random.default_rng(0).random(sizes) < 0.4] = np.nan
    x[0, :3] = x[-1] = 1
    assert_same(run(EXPORTS[export](function, [x]), target, x), function(x))


def first(left, right):
    return lax.select(left != 0, left, right)


def last(left, right):
    return first(right, left)


def find_ends(rows):
    """The first and the last number of each row that is not 0."""
    found = [np.append(row[row != 0], [0] * (not row.any())) for row in rows]
    return [np.int32([row[end] for row in found]) for end in (0, -1)]


def make_sparse(sizes):
    x = np.arange(1, np.prod(sizes) + 1, dtype=np.int32).reshape(sizes)
    return x * (np.random.default_rng(0).random(sizes) < 0.3)


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("sizes", [(5, 4), (67, 131), (2050, 3), (2, 1024), (1, 1_100_003)], ids=str)
def test_a_computation_that_prefers_one_side(run, target, sizes, export):
    def function(x):
        return [lax.reduce(x, np.int32(0), choose, axes) for axes in [(1,), (0,), (1, 0)] for choose in (first, last)]

    x = make_sparse(sizes)
    expected = [*find_ends(x), *find_ends(x.T), *(end[0] for end in find_ends([x.ravel()]))]
    assert_same(run(EXPORTS[export](function, [x]), target, x), expected)


def test_no_elements_give_the_initial_value(run, target):
    # JAX's own dynamic sizes cannot be 0.
    module = lowered(lambda x: lax.reduce(x, np.int32(0), last, (1,)), [make_sparse((3, 7))]).replace("3x7x", "3x?x")
    assert_same(run(module, target, np.zeros((3, 0), np.int32)), [np.zeros(3, np.int32)])


def test_windows_keep_their_order(run, target):
    def function(x):
        return [lax.reduce_window(x, np.int32(0), choose, (1, 300), (1, 300), "VALID") for choose in (first, last)]

    x = make_sparse((7, 900))
    assert_same(run(lowered(function, [x]), target, x), [end.reshape(7, 3) for end in find_ends(x.reshape(21, 300))])


def join_softmax_parts(left, right):
    most = lax.max(left[0], right[0])
    return most, left[1] * lax.exp(left[0] - most) + right[1] * lax.exp(right[0] - most)


@pytest.mark.parametrize(
    "function",
    [lambda x: x.argmax(1), lambda x: lax.reduce((x, x), (np.float32(-1e30), np.float32(0)), join_softmax_parts, (1,))],
    ids=["argmax", "commutative"],
)
def test_threads_share_a_row_where_the_order_allows(server, function):
    compiled = Compiled(server, lowered(function, [numbers(512, 4096)]), "-t", "sm_90", "--emit", "asm")
    assert len(compiled.reply["results"][0]["kernels"]) == 1
    assert "shfl" in compiled.text(".ptx")
