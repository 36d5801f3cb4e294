"""Steps that add elementwise work, views, reductions and products to a TypedGraph."""

import math

from growth import ONE, fixed, require
from typed_functions import ANY, COMPARISONS, DTYPES, FLOATS, FUNCTIONS, INTEGERS, NUMBERS

# What a float operand is clamped to first.
DOMAINS = dict.fromkeys(["sqrt", "rsqrt", "log", "log1p", "power"], (0.25, 2))
DOMAINS |= dict.fromkeys(["asin", "acos", "atanh", "tan"], (-0.75, 0.75))
DOMAINS |= dict.fromkeys(["exp", "expm1", "sinh", "cosh"], (-3, 3)) | {"acosh": (1.25, 9)}
DIVISIONS = ("divide", "floor_divide", "remainder", "modulo")
KINDS = ("sum", "mean", "product", "max", "min")

# ---- Elementwise ----


def call(g, name, x, y):
    """The function of x, and of y if it takes two, each kept within its domain."""
    if g.dtype(x) in FLOATS and name in DOMAINS:
        x = g.op("minimum", g.op("maximum", x, DOMAINS[name][0]), DOMAINS[name][1])
    if g.dtype(x) in FLOATS and name in (*DIVISIONS, "atan2"):
        y = g.op("add", g.op("abs", y), 0.5)
    return g.op(name, *[x, y][: FUNCTIONS[name][1]])


def any_value(g):
    """Unlike `pick`, this may have rank 0."""
    return g.one_of(*g.pool) if g.pool and g.chance(0.3) else g.pick()[0]


def function(g):
    name = g.one_of(*FUNCTIONS)
    _, arity, dtypes = FUNCTIONS[name]
    x = any_value(g)
    x = x if g.dtype(x) in dtypes else g.cast(x, g.some_dtype(dtypes))
    if arity == 1:
        return call(g, name, x, None)
    if g.chance(0.3):
        y = g.constant(g.one_of(0, 1, 1, 2, 3, -1), g.dtype(x))
    else:
        y = g.operand(g.shrunk(g.shape(x)), g.dtype(x))
    return call(g, name, x, y) if g.chance(0.7) else call(g, name, y, x)


def convert(g):
    x = any_value(g)
    if g.chance(0.6) or g.dtype(x) == "bool":
        return g.op("cast", x, dtype=g.some_dtype())
    size = DTYPES[g.dtype(x)].itemsize
    return g.op("bitcast", x, dtype=g.one_of(*(t for t in NUMBERS if DTYPES[t].itemsize == size)))


def select(g):
    x = any_value(g)
    choices = [x, g.operand(g.shrunk(g.shape(x)), g.dtype(x))][:: g.one_of(1, -1)]
    return g.op("select", g.operand(g.shrunk(g.shape(x)), "bool"), *choices)


def program(g, dtype, count):
    """A program that takes this many inputs of the dtype, and gives it."""
    steps = [{"op": "input", "dtype": dtype}] * count
    steps.append({"op": "constant", "dtype": dtype, "value": True if dtype == "bool" else 2})
    names = [name for name in FUNCTIONS if dtype in FUNCTIONS[name][2]]
    names = [name for name in names if dtype not in FLOATS or name not in DOMAINS]
    last = 0
    for other in [*range(1, count), *(g.below(count + 1) for _ in range(1 + g.below(2)))]:
        name = g.one_of(*names) if g.chance(0.5) else g.one_of(*names[:3])
        steps.append({"op": name, "inputs": [last, other][: FUNCTIONS[name][1]]})
        if name in COMPARISONS:
            steps.append({"op": "select", "inputs": [len(steps) - 1, other, last]})
        last = len(steps) - 1
    return steps


def extras(g, shape, dtype):
    return [g.operand(g.shrunk(shape), dtype) for _ in range(g.below(3))]


def written_map(g):
    x, shape, dtype = g.pick_of(ANY)
    others = extras(g, shape, dtype)
    return g.op("map", x, *others, body=program(g, dtype, 1 + len(others)))


def positions(g):
    x, _, dtype = g.pick_of(NUMBERS)
    if g.chance(0.5):
        return g.op("add", x, g.op("iota", dtype=dtype, count=g.sizes(x)[-1]))
    ramp = g.op("iota", dtype=g.one_of("i64", "i32", "i8"), count=f"{g.sizes(x)[-1]} * 2")
    return g.op("less_equal", g.constant(g.one_of(0, 0, 1), g.dtype(ramp)), ramp)


def noise(g):
    """Rounded down, any draw from [0, 1) has the same result."""
    x, _, dtype = g.pick_of(FLOATS)
    drawn = g.op("random", dtype=dtype, shape=g.sizes(x), seed=g.below(1000))
    return g.op("add", x, g.op("floor", drawn))


def size_vector(g):
    """A tensor that the compiler follows as formulas, for as long as nothing can wrap."""
    sizes = g.sizes(g.pick()[0])
    forms = ("{}", "{} - 5", "3 * {} // 2", "min({}, 4)", "{} % 3")
    elements = [g.one_of(*forms).format(size) for size in sizes]
    return g.op("dims", dtype=g.one_of("i64", "i32"), elements=elements)


def erfc_gelu(g):
    """As JAX writes it, or with one thing wrong."""
    x, _, _ = g.pick_of(["f32", "f64"])
    root, half, sign = math.sqrt(0.5), 0.5, "negate"
    root, half, sign = g.one_of(
        *[(root, half, sign)] * 3, (0.72, half, sign), (root, 0.51, sign), (root, half, "abs")
    )
    gate = g.op("erfc", g.op("multiply", g.op(sign, x), root))
    return g.op("multiply", g.op("multiply", x, half), gate)


def rms_norm(g):
    """Spelt with rsqrt, which ONNX lacks, and in any float dtype."""
    x, shape, dtype = g.pick_of(FLOATS)
    axes = [g.one_of(len(shape) - 1, g.below(len(shape)))]
    spread = g.op("reduce", g.op("multiply", x, x), kind="mean", axes=axes)
    factor = g.op("rsqrt", g.op("add", spread, 0.25))
    if g.chance(0.5):
        factor = g.op("multiply", factor, g.operand(g.shrunk(shape), dtype))
    return g.op("multiply", x, factor)


# ---- Views ----


def transpose(g):
    x, shape = g.pick()
    return g.op("transpose", x, order=g.random.permutation(len(shape)).tolist())


def reshape(g):
    x, shape = g.pick()
    sizes, axis = g.sizes(x), g.below(len(shape))
    form = g.below(4)
    if form == 0:
        sizes[axis : axis + 2] = [" * ".join(sizes[axis : axis + 2])]
    elif form == 1:
        sizes[axis : axis + 1] = [2, f"{sizes[axis]} // 2"][:: g.one_of(1, -1)]
    elif form == 2 and ONE in shape:
        sizes = [size for size, dimension in zip(sizes, shape, strict=True) if dimension != ONE]
    else:
        sizes = g.one_of(sizes[::-1], [*sizes[:axis], 1, *sizes[axis:]])
    return g.op("reshape", x, shape=sizes)


def broadcast(g):
    x, shape = g.pick()
    sizes = [g.one_of(0, 1, 2, 3), *g.sizes(x)][g.below(2) :]
    return g.op("broadcast", g.operand(g.shrunk(shape), g.dtype(x)), shape=sizes)


def take_slice(g):
    x, _ = g.pick()
    ranges = [
        g.one_of(
            *[(0, size, 1)] * 3,
            (f"{size} - 1", size, -1),
            (f"{size} // 2", f"{size} - {size} // 2", 1),
            (0, f"({size} + 2) // 3", 3),
            (f"{size} - 1", f"{size} // 2", -2),
            (0, f"min({size}, {g.below(3)})", 1),
        )
        for size in g.sizes(x)
    ]
    starts, sizes, steps = map(list, zip(*ranges, strict=True))
    return g.op("slice", x, starts=starts, sizes=sizes, steps=steps)


def read_size(g):
    """A size that only running can tell."""
    x, shape = g.pick()
    counts = g.new_input([fixed(2)], lambda trial, _: g.random.integers(0, shape[0][trial] + 1, 2))
    counts = g.cast(g.op("reshape", counts, shape=[2]), g.one_of(*INTEGERS))
    count = g.symbol("read", counts, index=g.below(2))
    g.add("check", [], [], relation="at_most", left=count, right=g.sizes(x)[0])
    sizes = [count, *g.sizes(x)[1:]]
    return g.op("slice", x, starts=[0] * len(shape), sizes=sizes, steps=[1] * len(shape))


# ---- Along axes ----


def dtypes_for(kind):
    return ANY if kind in ("max", "min") else NUMBERS


def reduce(g):
    kind = g.one_of(*KINDS)
    x, shape, dtype = g.pick_of(dtypes_for(kind))
    axes = g.some_axes(len(shape), 0.55)
    if g.chance(0.7):
        return g.op("reduce", x, kind=kind, axes=axes)
    others = extras(g, shape, dtype)
    prologue = program(g, dtype, 1 + len(others))
    return g.op("reduce", x, *others, kind=kind, axes=axes, prologue=prologue)


def flags(g, *names):
    return {name: bool(g.below(2)) for name in names}


def cumulate(g):
    kind = g.one_of("sum", "product", "max", "min")
    x, shape, _ = g.pick_of(dtypes_for(kind))
    options = flags(g, "reverse", "exclusive")
    return g.op("cumulate", x, kind=kind, axis=g.below(len(shape)), **options)


def search(g):
    x, shape, _ = g.pick_of(NUMBERS)
    axis = g.below(len(shape))
    if g.chance(0.5):
        return g.op("arg_reduce", x, axis=axis, **flags(g, "smallest", "last"))
    k = g.one_of("{}", "{} // 2", "min({}, 3)").format(g.sizes(x)[axis])
    return g.op("top_k", x, results=2, axis=axis, k=k, **flags(g, "smallest"))


def true_positions(g):
    x, _, _ = g.pick_of(["bool"], rank=1)
    if g.chance(0.5):
        return g.op("true_positions", x)
    count = g.symbol("read", g.op("reduce", g.cast(x, "i32"), kind="sum", axes=[0]), index=0)
    return g.op("nonzero", x, count=g.one_of(count, f"{count} // 2"))


def normalise(g):
    x, shape, dtype = g.pick_of(FLOATS)
    if g.chance(0.5):
        return g.op("softmax", x, **flags(g, "logarithm"))
    vectors = [g.operand(shape[-1:], dtype) for _ in range(2)]
    return g.op("norm", x, *vectors, epsilon=0.25, **flags(g, "rms"))


# ---- Products and windows ----


def with_epilogue(g, op, x, w, **attributes):
    product = g.op(op, x, w, **attributes)
    if g.chance(0.6):
        return product
    g.nodes.pop()
    others = extras(g, g.shape(product), g.dtype(x))
    return g.op(op, x, w, *others, epilogue=program(g, g.dtype(x), 1 + len(others)), **attributes)


def matmul(g):
    """At times several that share their left operand."""
    x, shape, dtype = g.pick_of(NUMBERS, rank=g.one_of(2, 2, 3, 4))
    batch = g.one_of([], [g.one_of(size, ONE) for size in shape[:-2]])
    rights = [
        g.operand([*batch, shape[-1], g.dimension()], dtype) for _ in range(g.one_of(1, 1, 2, 3))
    ]
    products = [with_epilogue(g, "matmul", x, right) for right in rights]
    if g.chance(0.5):
        products = [g.op("add", y, g.operand(g.shape(y)[-1:], dtype)) for y in products]
    if g.chance(0.5):
        name = g.one_of("maximum", "multiply", "subtract")
        products = [g.op(name, y, g.one_of(2, 2, 2, 0)) for y in products]
    return products


def broadcast_matmul(g):
    x, shape, dtype = g.pick_of(NUMBERS)
    right = g.one_of([shape[-1]], [*g.shrunk(shape[:-2]), shape[-1], g.dimension()])
    return g.op("broadcast_matmul", x, g.operand(right, dtype))


def dot(g):
    x, shape, dtype = g.pick_of(NUMBERS)
    shared = g.random.permutation(g.some_axes(len(shape), 0.6)).tolist()
    right = [shape[axis] for axis in shared] + [g.dimension() for _ in range(g.below(3))]
    order = g.random.permutation(len(right)).tolist()
    places, split = [order.index(i) for i in range(len(shared))], g.below(len(shared) + 1)
    require(math.prod(max(size) for size in shape + right[len(shared) :]) < 1e6)
    numbers = {"left_batch": shared[:split], "left_contracted": shared[split:]}
    numbers |= {"right_batch": places[:split], "right_contracted": places[split:]}
    return g.op("dot", x, g.operand([right[i] for i in order], dtype), **numbers)


def each_axis(g, rank, **choices):
    return {name: [g.one_of(*among) for _ in range(rank)] for name, among in choices.items()}


def geometry(g, rank):
    options = {"strides": (1, 1, 2, 3), "dilations": (1, 1, 2), "pad_low": (0, 1, 2)}
    return each_axis(g, rank, pad_high=(0, 1, 2), **options) | flags(g, "may_be_empty")


def conv(g):
    x, shape, dtype = g.pick_of(NUMBERS, rank=g.one_of(3, 4, 4), fixed_axis=-1)
    rank, channels = len(shape) - 2, shape[-1][0]
    groups = g.one_of(1, 1, 2, min(channels, 8))
    require(channels % groups == 0)
    sizes = [g.one_of(1, 2, 3) for _ in range(rank)]
    sizes += [channels // groups, groups * g.one_of(1, 2, 5)]
    options = geometry(g, rank) | each_axis(g, rank, input_dilations=(1, 1, 1, 2))
    w = g.operand(list(map(fixed, sizes)), dtype)
    return with_epilogue(g, "conv", x, w, groups=groups, **options)


def pool(g):
    kind = g.one_of(*KINDS)
    x, shape, _ = g.pick_of(dtypes_for(kind), rank=g.one_of(3, 4, 4))
    rank = len(shape) - 2
    options = geometry(g, rank) | each_axis(g, rank, window=(1, 2, 3), overhang=(0, 0, 1))
    return g.op("pool", x, kind=kind, **options, **flags(g, "count_padding"))


def attention(g):
    q, (batch, length, heads, depth), dtype = g.pick_of(FLOATS, rank=4)
    keys, groups = g.dimension(), g.one_of(heads, ONE, tuple(2 - size % 2 for size in heads))
    require(min(heads) > 0)
    operands = [g.operand([batch, keys, groups, size], dtype) for size in (depth, g.dimension())]
    if g.chance(0.6):
        operands.append(g.operand(g.shrunk([batch, heads, length, keys]), g.one_of("bool", dtype)))
    offset = g.one_of(0, -1, 2, f"{g.sizes(operands[0])[1]} - {g.sizes(q)[1]}")
    options = flags(g, "causal", "zero_masked_rows")
    return g.op("attention", q, *operands, scale=0.125, causal_offset=offset, **options)


ELEMENTWISE = [function] * 12 + [convert, convert, select, written_map, positions, size_vector]
ELEMENTWISE += [erfc_gelu, noise]
VIEWS = [transpose, reshape, reshape, broadcast, take_slice, read_size]
ALONG_AXES = [reduce, reduce, cumulate, search, search, true_positions, normalise, rms_norm]
PRODUCTS = [matmul, matmul, broadcast_matmul, dot, conv, conv, pool, attention, attention]
