"""Prints a small classifier as StableHLO, for batches of any size."""

import jax
import jax.numpy as jnp
import numpy as np

WEIGHTS = np.array([[2, -1], [0, 1], [-1, 3]], np.float32)


@jax.jit
def classify(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    chances = jax.nn.softmax(jnp.tanh(x) @ WEIGHTS)
    return chances.argmax(axis=1), chances.max(axis=1)


if __name__ == "__main__":
    x = jax.export.symbolic_args_specs(np.zeros((1, 3), np.float32), "batch, _")
    print(jax.export.export(classify)(x).mlir_module())
