"""Writes tensor programs, and what NumPy says that they compute."""

import itertools

import numpy as np

ELEMENTS = {
    "bool": "i1",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "uint8": "ui8",
    "uint32": "ui32",
    "float16": "f16",
    "float32": "f32",
    "float64": "f64",
    "complex64": "complex<f32>",
    "complex128": "complex<f64>",
}


def tensor(shape, dtype="float32"):
    """The MLIR type. A size of None is dynamic."""
    sizes = "".join(f"{'?' if size is None else size}x" for size in shape)
    return f"tensor<{sizes}{ELEMENTS[np.dtype(dtype).name]}>"


def numbers(*shape, dtype="float32", seed=0):
    """Small whole numbers, whose sums and products are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(dtype)


def reals(*shape, dtype="float32", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def assert_same(actual, expected, tolerance=0.0):
    assert len(actual) == len(expected)
    for index, (got, want) in enumerate(zip(actual, map(np.asarray, expected), strict=True)):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), f"result {index}"
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, err_msg=f"result {index}")


class Value:
    """A tensor of a program: its name, the sizes that its type states, and its elements."""

    def __init__(self, name, stated, array):
        self.name, self.stated, self.array = name, tuple(stated), np.asarray(array)
        self.shape, self.type = self.array.shape, tensor(stated, self.array.dtype)


class Program:
    """Builds a function op by op. The reference for a generic is its plain loop nest, which NumPy runs on all points
    at once where the loops are parallel."""

    def __init__(self):
        self.arguments, self.lines, self.names = [], [], itertools.count()

    def emit(self, text):
        name = f"%v{next(self.names)}"
        self.lines.append(f"  {name} = {text}")
        return name

    def argument(self, array, dynamic=()):
        stated = [None if axis in dynamic else size for axis, size in enumerate(array.shape)]
        self.arguments.append(Value(f"%a{len(self.arguments)}", stated, array))
        return self.arguments[-1]

    def index(self, number):
        return self.emit(f"arith.constant {number} : index")

    def size(self, value, axis):
        return self.emit(f"tensor.dim {value.name}, {self.index(axis)} : {value.type}")

    def filled(self, sources, dtype, number):
        """`sources` has a (value, axis) for each dimension, whose size it takes."""
        stated = [value.stated[axis] for value, axis in sources]
        sizes = [self.size(value, axis) for value, axis in sources if value.stated[axis] is None]
        type_, element = tensor(stated, dtype), ELEMENTS[np.dtype(dtype).name]
        empty = self.emit(f"tensor.empty({', '.join(sizes)}) : {type_}")
        scalar = self.emit(f"arith.constant {np.dtype(dtype).type(number)} : {element}")
        name = self.emit(f"linalg.fill ins({scalar} : {element}) outs({empty} : {type_}) -> {type_}")
        return Value(name, stated, np.full([value.shape[axis] for value, axis in sources], number, dtype))

    def generic(self, inputs, output_loops, body, formula, combiner=None, start=0):
        """`inputs` pairs each value with the loops of its dimensions. `body` defines %r from %x0, %x1 and so on, as
        `formula` does from arrays. `combiner` is an arith op and NumPy's function for it."""
        sources = {}
        for value, loops in inputs:
            for axis, loop in enumerate(loops):
                sources.setdefault(loop, (value, axis))
        count = len(sources)
        shape = [sources[loop][0].shape[sources[loop][1]] for loop in range(count)]
        points = np.indices(shape)
        elements = [np.broadcast_to(value.array[tuple(points[list(loops)])], shape) for value, loops in inputs]
        terms = np.asarray(formula(*elements))
        init = self.filled([sources[loop] for loop in output_loops], terms.dtype, start)
        reduced = tuple(loop for loop in range(count) if loop not in output_loops)
        if combiner:
            terms = combiner[1].reduce(terms, reduced, terms.dtype, initial=start)
        result = np.transpose(terms, np.argsort(np.argsort(output_loops))) if output_loops else terms

        def write_map(loops):
            return f"affine_map<({', '.join(f'd{d}' for d in range(count))}) -> ({', '.join(f'd{d}' for d in loops)})>"

        element = ELEMENTS[terms.dtype.name]
        maps = ", ".join(write_map(loops) for loops in [*(loops for _, loops in inputs), output_loops])
        kinds = ", ".join('"reduction"' if loop in reduced else '"parallel"' for loop in range(count))
        names = ", ".join(f"%x{n}: {ELEMENTS[value.array.dtype.name]}" for n, (value, _) in enumerate(inputs))
        end = f"%s = {combiner[0]} %old, %r : {element}\n    linalg.yield %s" if combiner else "linalg.yield %r"
        name = self.emit(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
            f" ins({', '.join(v.name for v, _ in inputs)} : {', '.join(v.type for v, _ in inputs)})"
            f" outs({init.name} : {init.type}) {{\n  ^bb0({names}, %old: {element}):\n"
            f"    {body}\n    {end} : {element}\n  }} -> {init.type}"
        )
        return Value(name, init.stated, result)

    def finish(self, results):
        """The module, its inputs and its expected outputs."""
        arguments = ", ".join(f"{value.name}: {value.type}" for value in self.arguments)
        types = ", ".join(value.type for value in results)
        end = f"  return {', '.join(value.name for value in results)} : {types}"
        text = "\n".join([f"func.func @main({arguments}) -> ({types}) {{", *self.lines, end, "}\n"])
        return text, [value.array for value in self.arguments], [value.array for value in results]
