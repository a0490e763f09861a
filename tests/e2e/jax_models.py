"""Pieces of models, as JAX's users write them."""

import jax
import jax.numpy as jnp
import numpy as np
from exporting import exported, piece, with_locations
from jax import lax
from tensors import reals


def integers(end, *shape, start=0, dtype="int32"):
    return np.random.default_rng([end, *shape]).integers(start, end, shape).astype(dtype)


@piece(
    *([reals(12, 28) / 3, reals(28), reals(steps, batch, 5)] for steps, batch in [(6, 3), (1, 2)]),
    way=exported("_, _", "_", "steps, batch, _"),
)
def lstm_gradient(weights, bias, xs):
    def loss(weights, bias):
        def step(state, x):
            i, f, g, o = jnp.split(jnp.concatenate([x, state[0]], 1) @ weights + bias, 4, axis=1)
            cell = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
            return (hidden, cell), hidden

        return jnp.mean(lax.scan(step, (jnp.zeros((xs.shape[1], 7)),) * 2, xs)[1] ** 2)

    return jax.value_and_grad(loss, (0, 1))(weights, bias)


@piece([reals(2, 13, 11, 4), reals(3, 3, 2, 6) / 4, reals(2, 3, 6, 3) / 4], way=with_locations)
def convolution_gradient(x, grouped, transposed):
    def loss(x, grouped, transposed):
        layout = ("NHWC", "HWIO", "NHWC")
        y = lax.conv_general_dilated(x, grouped, (2, 1), "SAME", None, (1, 2), layout, feature_group_count=2)
        y = lax.reduce_window(jax.nn.relu(y), -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        y = lax.conv_transpose(y, transposed, (2, 2), "VALID")
        return jnp.mean((lax.reduce_window(y, 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "VALID") / 4) ** 2)

    return jax.value_and_grad(loss, (0, 1, 2))(x, grouped, transposed)


@piece(
    *([reals(2, size, 2, 8), reals(2, size, 2, 8, seed=1), reals(2, 8, 8), np.int32([3, 11])] for size in (16, 5)),
    way=exported("b, size, _, _", "b, size, _, _", "b, _, _", "b"),
)
def decode_step(keys, values, heads, positions):
    query, key, value = jnp.split(heads[:, None], [4, 6], axis=2)
    append = jax.vmap(lambda cache, new, at: lax.dynamic_update_slice_in_dim(cache, new, at, 0))
    keys, values = append(keys, key, positions), append(values, value, positions)
    mask = jnp.arange(keys.shape[1]) <= positions[:, None, None, None]
    return jax.nn.dot_product_attention(query, keys, values, mask=mask), keys, values


@piece([reals(4, 300) * 2, np.uint32([7, 42])], way=exported())
def sampling(logits, seed):
    first, second = jax.random.split(jax.random.wrap_key_data(seed))
    best, tokens = lax.top_k(logits, 40)
    chances = jax.nn.softmax(best / 0.8)
    kept = jnp.cumsum(chances, axis=1) - chances < 0.9
    choice = jax.random.categorical(first, jnp.where(kept, best, -jnp.inf))
    return jnp.take_along_axis(tokens, choice[:, None], 1), kept.sum(1), jax.random.normal(second, (9,))


@piece(*([reals(n, 6), reals(6, 4), reals(4, 6, 6)] for n in (37, 2)), way=exported("n, _", "_, _", "_, _, _"))
def expert_routing(x, router, experts):
    gates, chosen = lax.top_k(jax.nn.softmax(x @ router), 2)
    order = jnp.argsort(chosen.ravel())
    expert, token = chosen.ravel()[order], order // 2
    outputs = jnp.einsum("ti,tio->to", x[token], experts[expert]) * gates.ravel()[order, None]
    return jax.ops.segment_sum(outputs, token, x.shape[0]), jnp.bincount(expert, length=4), order


@piece([reals(4, 5, 5, 3), reals(3), reals(3, seed=1)])
def batch_norm_gradient(x, scale, offset):
    def loss(x, scale, offset):
        mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
        return jnp.sum(jax.nn.gelu((x - mean) * lax.rsqrt(variance + 1e-5) * scale + offset, False)), (mean, variance)

    return jax.grad(loss, (0, 1, 2), has_aux=True)(x, scale, offset)


@piece([reals(11, 8), integers(11, 3, 20, start=-2), integers(11, 3, 20)], way=exported("v, _", "b, t", "b, t"))
def embedding_gradient(table, tokens, labels):
    def loss(table):
        return -jnp.take_along_axis(jax.nn.log_softmax(table[tokens] @ table.T), labels[..., None], -1).mean()

    return jax.value_and_grad(loss)(table)


@piece([reals(9, 9)], way=with_locations)
def beam_search(transitions):
    def step(state):
        at, beams, scores = state
        logits = lax.switch(at % 3, [lambda x: x, lambda x: x * 2, jnp.tanh], transitions[beams[:, at - 1]])
        logits = lax.cond(at < 3, lambda x: x.at[:, 0].set(-jnp.inf), lambda x: x, logits)
        scores, best = lax.top_k((scores[:, None] + jax.nn.log_softmax(logits)).ravel(), 3)
        return at + 1, beams[best // 9].at[:, at].set(best % 9), scores

    start = 1, jnp.ones((3, 8), jnp.int32), jnp.array([0, -jnp.inf, -jnp.inf])
    return lax.while_loop(lambda state: (state[0] < 8) & (state[1][0, state[0] - 1] != 0), step, start)


@piece([reals(37, 3), reals(37, 3, seed=1)])
def linear_recurrence(decay, x):
    return lax.associative_scan(lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (jax.nn.sigmoid(decay), x))


@piece(*([reals(2, n), integers(9, n)] for n in (700, 25, 1)), way=exported("_, n", "n"), tolerance=1e-4)
def cumulative_ops(x, counts):
    return jnp.cumsum(counts), lax.cummax(x, 1, reverse=True), lax.cumlogsumexp(x, 1), jnp.argmax(x, 1), jnp.sort(x)


@piece([reals(6, 7, 3)])
def image_resize(image):
    methods = {"nearest": (9, 4, 3), "bilinear": (12, 14, 3), "bicubic": (4, 5, 3)}
    return [jax.image.resize(image, shape, method) for method, shape in methods.items()]


@piece([reals(4, 6), reals(6, 6) / 3], way=exported())
def annotated_layer(x, weights):
    """A sharding constraint, a composite and a checkpoint change no number."""
    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:1], "data"), jax.P("data", None))
    layer = jax.checkpoint(lambda w: jnp.sum(jnp.sin(lax.with_sharding_constraint(x @ w, rows))))
    return lax.composite(lambda x, scale: jnp.tanh(x) * scale, "model.squash")(jax.grad(layer)(weights), scale=2.0)


@piece([reals(5, 16, dtype=jnp.bfloat16), reals(16, 12) / 4], tolerance=2e-2)
def mixed_precision(x, weights):
    def loss(weights):
        hidden = jax.nn.silu(x @ weights.astype(jnp.bfloat16))
        return jnp.matmul(hidden, hidden.T, preferred_element_type=jnp.float32).mean(), hidden

    return jax.grad(loss, has_aux=True)(weights)


@piece([reals(5, 70), integers(128, 70, 9, start=-128, dtype="int8"), reals(9)])
def quantised_product(x, weights, scales):
    step = jnp.abs(x).max(1, keepdims=True) / 127
    sums = lax.dot(jnp.round(x / step).astype(jnp.int8), weights, preferred_element_type=jnp.int32)
    return sums, sums * step * scales


@piece([reals(12, 12, dtype="f8"), reals(12, dtype="f8")], way=exported("n, n", "n"), tolerance=1e-9, x64=True)
def conjugate_gradients(root, wanted):
    matrix = root @ root.T + 12 * jnp.eye(root.shape[0])
    solution, _ = jax.scipy.sparse.linalg.cg(lambda x: matrix @ x, wanted, tol=1e-12, maxiter=40)
    return solution, jnp.argsort(solution) << 40
