"""Single nodes with random attributes, shapes, types and opsets.

Each function takes an opset, and gives an operator, its inputs, its attributes and its number of outputs.
An input of None is left out. Not every node is valid.
"""

import random
from random import choice, randint

import numpy as np
from onnx import helper

FLOATS = [np.float32, np.float32, np.float64]
INTEGERS = [np.int64, np.int32, np.int8, np.uint8, np.int16, np.uint16, np.uint32]


def shape(least_rank=0, most_rank=4):
    return [choice([1, 2, 2, 3, 3, 4, 5] * 5 + [0]) for _ in range(randint(least_rank, most_rank))]


def data(dims, dtype=np.float32):
    if np.dtype(dtype).kind == "f":
        return np.asarray(2 * np.random.standard_normal(dims), dtype)
    return np.asarray(np.random.randint(-3, 4, dims)).astype(dtype)


def anything(dims):
    return data(dims, choice([*FLOATS, np.int64, np.int32]))


def ints(values):
    return np.array(values, np.int64)


def some(**options):
    """Each attribute is there half of the time."""
    return {name: value for name, value in options.items() if random.random() < 0.5 and value != []}


def since(opset, first, **options):
    return some(**options) if opset >= first else {}


def axis(rank, opset=11):
    return randint(-rank if opset >= 11 else 0, max(rank - 1, 0))


def axes(rank, opset=11):
    chosen = random.sample(range(rank), randint(min(rank, 1), rank))
    return [index - rank * (opset >= 11 and randint(0, 1)) for index in chosen]


def broadcastable(dims):
    return [choice([n, n, 1]) for n in dims[randint(0, len(dims)) :]]


def listed(opset, moved, name, values):
    """The inputs and the attributes for a list that became an input in the opset `moved`."""
    return ([ints(values)], {}) if opset >= moved else ([], {name: values} if values else {})


def arithmetic(opset):
    op = choice("Add Sub Mul Div Mod Max Min Equal Less GreaterOrEqual BitwiseXor BitwiseAnd".split())
    dims, dtype = shape(), choice([*FLOATS, *INTEGERS, np.float16])
    a, b = data(broadcastable(dims), dtype), data(broadcastable(dims), dtype)
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        a = np.asarray(np.random.randint(limits.min + 1, limits.max, a.shape, dtype))
        b = np.where(b == 0, 7, b).astype(dtype)
    return op, [a, b], {"fmod": randint(0, 1)} if op == "Mod" and dtype != np.int64 else {}, 1


def activation(opset):
    op, names = choice([
        ("Elu", "alpha"), ("Celu", "alpha"), ("Selu", "alpha gamma"), ("LeakyRelu", "alpha"),
        ("HardSigmoid", "alpha beta"), ("ThresholdedRelu", "alpha"), ("Shrink", "bias lambd"),
        ("Round", ""), ("Softplus", ""), ("Mish", ""), ("Sign", ""), ("Clip", "max" if opset < 11 else ""),
    ])  # fmt: skip
    return op, [data(shape())], some(**{name: random.uniform(0.1, 2) for name in names.split()}), 1


def power(opset):
    dims, dtype = shape(), choice([*FLOATS, np.int64, np.int32])
    exponent = np.asarray(np.abs(data(broadcastable(dims), choice([dtype, np.int64]))))
    return "Pow", [data(dims, dtype), exponent], {}, 1


def cast(opset):
    types = [*FLOATS, *INTEGERS, np.float16, np.bool_]
    source, target = choice(types), helper.np_dtype_to_tensor_dtype(np.dtype(choice(types)))
    x = np.asarray(np.abs(data(shape(), source))) if source not in INTEGERS else data(shape(), source) * 40
    return "Cast", [np.asarray(x, source)], {"to": target}, 1


def softmax(opset):
    x = data(shape(2))
    return choice(["Softmax", "LogSoftmax", "Hardmax"]), [x], some(axis=axis(x.ndim, opset)), 1


def reduce(opset):
    op = "Reduce" + choice("Sum Mean Max Min Prod L1 L2 SumSquare LogSumExp".split())
    x, moved = data(shape()) if "Log" in op else anything(shape()), 13 if op == "ReduceSum" else 18
    inputs, attributes = listed(opset, moved, "axes", choice([axes(x.ndim, opset)] * 3 + [[]]))
    attributes |= some(keepdims=randint(0, 1)) | since(opset, moved, noop_with_empty_axes=1)
    return op, [x, *inputs], attributes, 1


def order(opset):
    x = data(shape(1), np.int32).astype(choice([np.float32, np.int32]))
    along = axis(x.ndim, opset)
    if randint(0, 1):
        attributes = some(axis=along, keepdims=randint(0, 1)) | since(opset, 12, select_last_index=1)
        return choice(["ArgMax", "ArgMin"]), [x], attributes, 1
    count = randint(0, x.shape[along])
    inputs, attributes = ([ints([count])], {}) if opset >= 10 else ([], {"k": count})
    return "TopK", [x, *inputs], attributes | {"axis": along} | since(opset, 11, largest=0), 2


def cumulative(opset):
    x = anything(shape(1))
    return choice(["CumSum", "CumProd"]), [x, ints(axis(x.ndim))], some(exclusive=1, reverse=1), 1


def rearrange(opset):
    x = anything(shape())
    target = random.sample(x.shape, x.ndim) + [1] * randint(0, 1)
    target = [choice([n, n, n, 0, -1]) for n in target]
    ones = [index for index, n in enumerate(x.shape) if n == 1]
    squeezed = listed(opset, 13, "axes", ones[:1]) if ones and randint(0, 1) else ([], {})
    op, inputs, attributes = choice([
        ("Reshape", [ints(target)], since(opset, 14, allowzero=1)),
        ("Flatten", [], some(axis=axis(x.ndim + 1, opset))),
        ("Transpose", [], some(perm=random.sample(range(x.ndim), x.ndim))),
        ("Squeeze", *squeezed),
        ("Unsqueeze", *listed(opset, 13, "axes", axes(x.ndim + 2, opset)[:2])),
        ("Expand", [ints([2] + [choice([n, 1]) if n != 1 else 3 for n in x.shape])], {}),
        ("Tile", [ints([randint(0, 3) for _ in x.shape])], {}),
        ("Trilu", [ints(randint(-4, 4))], some(upper=0)),
        ("Shape", [], since(opset, 15, start=randint(-6, 6), end=randint(-6, 6))),
        ("EyeLike", [], some(k=randint(-3, 3), dtype=1)),
        ("Compress", [data([randint(0, 2)], np.bool_)], some(axis=axis(x.ndim, opset))),
        ("Concat", [x[..., :1] if x.ndim else x, x], {"axis": axis(x.ndim, opset)}),
    ])  # fmt: skip
    return op, [x, *inputs], attributes, 1


def blocks(opset):
    side = randint(1, 3)
    if randint(0, 1):
        return "SpaceToDepth", [data([2, 3, 2 * side, side])], {"blocksize": side}, 1
    return (
        "DepthToSpace",
        [data([2, 2 * side**2, 3, 2])],
        {"blocksize": side} | since(opset, 11, mode="CRD"),
        1,
    )


def split(opset):
    x, count = anything(shape(1)), randint(1, 3)
    along = axis(x.ndim, opset)
    lengths = np.random.multinomial(x.shape[along], [1 / count] * count).tolist()
    even = [], {"num_outputs": count} if opset >= 18 else {}
    inputs, attributes = choice([listed(opset, 13, "split", lengths), even])
    return "Split", [x, *inputs], attributes | {"axis": along}, count


def slicing(opset):
    x = anything(shape(1))
    along = axes(x.ndim, opset)
    starts, ends = ([choice([*range(-7, 8), 2**62, -(2**63)]) for _ in along] for _ in range(2))
    if opset < 10:
        return "Slice", [x], {"starts": starts, "ends": ends, "axes": along}, 1
    steps = [choice([1, 1, 2, 3, -1, -2]) for _ in along]
    return "Slice", [x, *map(ints, [starts, ends, along, steps][: randint(2, 4)])], {}, 1


def pad(opset):
    x = data(shape(1))
    mode = choice(["constant", "reflect", "edge"] + ["wrap"] * (opset >= 19))
    along = axes(x.ndim) if opset >= 18 and randint(0, 1) else None
    widths = [choice([0, 0, 1, 1, 2, 3, -1]) for _ in 2 * list(along or x.shape)]
    if opset < 11:
        return "Pad", [x], {"pads": widths, "mode": mode} | some(value=1.5), 1
    return "Pad", [x, ints(widths), choice([None, data([])]), along and ints(along)], {"mode": mode}, 1


def indices(dims, length, opset=11):
    return np.asarray(np.random.randint(-length * (opset >= 11), max(length, 1), dims), np.int64)


def indexing(opset):
    x = anything(shape(1))
    along = axis(x.ndim, opset)
    dims = [randint(min(n, 1), n) for n in x.shape]
    dims[along] = randint(1, 4)
    elements = indices(dims, x.shape[along], opset)
    batch = randint(0, x.ndim - 1) * randint(0, 1) * (opset >= 12)
    outer, depth = [*x.shape[:batch], *shape(0, 2)], randint(1, x.ndim - batch)
    tuples = np.stack([indices(outer, n) for n in x.shape[batch : batch + depth]], -1)
    reduction = since(opset, 18, reduction=choice(["add", "mul", "max", "min"]))
    op, inputs, attributes = choice([
        ("Gather", [indices(shape(0, 2), x.shape[along], opset)], {"axis": along}),
        ("GatherElements", [elements], {"axis": along}),
        ("GatherND", [tuples], {"batch_dims": batch} if batch else {}),
        ("ScatterElements", [elements, data(dims, x.dtype)], {"axis": along} | reduction),
        ("ScatterND", [tuples, data([*outer, *x.shape[depth:]], x.dtype)], reduction),
    ])  # fmt: skip
    return op, [x, *inputs], attributes, 1


def one_hot(opset):
    labels = indices(shape(1, 3), 5, opset)
    return "OneHot", [labels, ints(randint(1, 4)), data([2])], some(axis=axis(labels.ndim + 1, opset)), 1


def arange(opset):
    dtype = choice([*FLOATS, np.int64, np.int32])
    step = np.array(choice([1, 2, -1, -3, 1.5, -1.25]), dtype)
    return "Range", [data([], dtype), np.asarray(5 * data([], dtype)), step], {}, 1


def product(opset):
    m, k, n = shape(3, 3)
    if randint(0, 1):
        batch, dtype = shape(0, 2), choice([*FLOATS, np.int64, np.int32])
        left, right = (choice([[k], broadcastable(batch) + matrix]) for matrix in [[m, k], [k, n]])
        return "MatMul", [data(left, dtype), data(right, dtype)], {}, 1
    attributes = some(transA=1, transB=1, alpha=0.5, beta=-2.0)
    a, b = (
        data([k, m] if "transA" in attributes else [m, k]),
        data([n, k] if "transB" in attributes else [k, n]),
    )
    return "Gemm", [a, b, choice([None, data([n]), data(broadcastable([m, n]))])], attributes, 1


def einsum(opset):
    lengths = dict(zip("abcD", shape(4, 4)))
    terms = ["".join(random.choices("abcD", k=randint(1, 3))) for _ in range(randint(1, 3))]
    letters = sorted(set("".join(terms)))
    output = choice(["", "->" + "".join(random.sample(letters, randint(0, len(letters))))])
    operands = [data([choice([lengths[letter]] * 5 + [1]) for letter in term]) for term in terms]
    return "Einsum", operands, {"equation": ",".join(terms) + output}, 1


def window(is_dilated):
    rank = randint(1, 3)
    kernel, strides, dilations = ([randint(1, most) for _ in range(rank)] for most in [4, 3, 2])
    attributes = {"kernel_shape": kernel} | some(strides=strides)
    if random.random() < 0.3:
        attributes["auto_pad"] = choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    else:
        attributes |= some(pads=[randint(0, n - 1) for n in 2 * kernel])
        attributes |= some(dilations=dilations) if is_dilated else {}
    return [randint(4, 9) for _ in kernel], attributes


def convolution(opset):
    (space, attributes), groups = window(is_dilated=True), randint(1, 3)
    x, inputs, outputs = data([2, 2 * groups, *space]), 2 * groups, 3 * groups
    bias, kernel = choice([None, data([outputs])]), attributes["kernel_shape"]
    if randint(0, 1):
        return "Conv", [x, data([outputs, 2, *kernel]), bias], attributes | {"group": groups}, 1
    strides = attributes.get("strides", [1] * len(space))
    attributes |= some(output_padding=[randint(0, stride - 1) for stride in strides])
    if "pads" not in attributes:
        attributes |= some(output_shape=[n * stride + randint(-1, 1) for n, stride in zip(space, strides)])
    return "ConvTranspose", [x, data([inputs, 3, *kernel]), bias], attributes | {"group": groups}, 1


def pooling(opset):
    op, dilated, rounded = choice([("MaxPool", 10, 10), ("AveragePool", 19, 10), ("LpPool", 18, 18)])
    space, attributes = window(opset >= dilated)
    own = {"MaxPool": {"storage_order": 1}, "AveragePool": {"count_include_pad": 1}, "LpPool": {"p": 3}}
    attributes |= some(**own[op]) | since(opset, rounded, ceil_mode=1)
    return op, [data([2, 2, *space])], attributes, randint(1, 2) if op == "MaxPool" else 1


def norm(opset):
    x = data([2, 6, *(randint(2, 4) for _ in range(randint(1, 2)))])
    along, epsilon, affine = axis(x.ndim), some(epsilon=0.1), [data([6]), data([6])]
    op, inputs, attributes, outputs = choice([
        ("BatchNormalization", [*affine, data([6]), data([6]) ** 2 + 1], epsilon, 1),
        ("InstanceNormalization", affine, {"epsilon": 0.1}, 1),
        ("GroupNormalization", affine, epsilon | {"num_groups": choice([1, 2, 3])}, 1),
        ("LayerNormalization", [data(x.shape[along:])] * randint(1, 2), {"axis": along, "epsilon": 0.1}, 3),
        ("RMSNormalization", [data(x.shape[along:])], epsilon | {"axis": along}, 1),
        ("LpNormalization", [], some(axis=along, p=1), 1),
        ("LRN", [], {"size": choice([1, 3, 5])} | some(alpha=0.3, beta=0.5, bias=2.0), 1),
        (choice(["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"]), [], {}, 1),
        ("PRelu", [data(broadcastable(x.shape))], {}, 1),
    ])  # fmt: skip
    return op, [x, *inputs], attributes, outputs


def resize(opset):
    x = data([1, 2, randint(1, 9), randint(2, 9)])
    scales = np.array([1, 1, *random.choices([0.5, 0.6, 0.75, 1, 1.3, 1.5, 2, 3], k=2)], np.float32)
    if opset < 11:
        inputs, attributes = ([scales], {}) if opset >= 9 else ([], {"scales": scales.tolist()})
        return "Resize" if opset == 10 else "Upsample", [x, *inputs], attributes | some(mode="linear"), 1
    coordinates = ["pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"]
    attributes = some(coordinate_transformation_mode=choice(coordinates[: 3 + (opset >= 19)]))
    attributes |= choice([
        some(nearest_mode=choice(["round_prefer_ceil", "floor", "ceil"])),
        {"mode": "linear"} | since(opset, 18, antialias=1),
        {"mode": "cubic"} | some(cubic_coeff_a=-0.5, exclude_outside=1) | since(opset, 18, antialias=1),
    ])  # fmt: skip
    nothing = data([0]) if opset < 13 else None
    if randint(0, 1):
        return "Resize", [x, nothing, scales], attributes, 1
    sizes = [1, 2, randint(1, 12), randint(1, 12)]
    if opset >= 18 and randint(0, 1):
        attributes |= {"axes": [3, 2]} | some(keep_aspect_ratio_policy=choice(["not_larger", "not_smaller"]))
    return "Resize", [x, nothing, nothing, ints(sizes[2:] if "axes" in attributes else sizes)], attributes, 1


def recurrent(opset):
    op, gates, functions = choice([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
    direction = choice(["forward", "reverse", "bidirectional"])
    steps, batch, features, hidden = (randint(1, 4) for _ in range(4))
    sides, rows = 1 + (direction == "bidirectional"), gates * hidden
    inputs = [
        data([steps, batch, features]),
        data([sides, rows, features]) / 4,
        data([sides, rows, hidden]) / 4,
    ]
    optional = [data([sides, 2 * rows]) / 4, np.random.randint(0, steps + 1, batch).astype(np.int32)]
    optional += [data([sides, batch, hidden]), data([sides, batch, hidden]), data([sides, 3 * hidden]) / 4]
    inputs += [choice([None, x]) for x in optional[: 5 if op == "LSTM" else 3]]
    names = random.choices(["Tanh", "Sigmoid", "Softsign"], k=functions * sides)
    attributes = {"hidden_size": hidden, "direction": direction} | some(activations=names)
    attributes |= some(linear_before_reset=1) if op == "GRU" else {}
    return op, inputs, attributes, 3 if op == "LSTM" else 2


def loss(opset):
    space = shape(0, 2)
    inputs = [data([3, 4, *space]), indices([3, *space], 4, opset=0), choice([None, data([4]) ** 2])]
    attributes = some(reduction=choice(["none", "sum"]), ignore_index=1)
    return choice(["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"]), inputs, attributes, 1


def attention(opset):
    queries, keys, past = randint(1, 4), randint(1, 4), randint(0, 2)
    inputs = [data([2, 4, queries, 3]) / 2, data([2, 2, keys, 3]), data([2, 2, keys, 5])]
    inputs.append(choice([None, data([queries, past + keys]), data([2, 1, queries, past + keys]) > -2]))
    inputs += [data([2, 2, past, 3]), data([2, 2, past, 5])] * (past > 0)
    return "Attention", inputs, some(is_causal=1, scale=0.3, softcap=2.0), 3 if past else 1


def fourier(opset):
    attributes = some(inverse=1, onesided=1)
    x = data([2, randint(2, 6), randint(2, 6), 1 if list(attributes) == ["onesided"] else 2])
    length, along = choice([None, ints(randint(2, 8))]), choice([1, 2, -2])
    if opset < 20:
        return "DFT", [x, length], attributes | {"axis": along}, 1
    return "DFT", [x, length, choice([None, ints(along)])], attributes, 1


def grid(opset):
    rank = randint(2, 2 + (opset >= 20))
    space, points = ([randint(2, 4) for _ in range(rank)] for _ in range(2))
    if randint(0, 3) == 0:
        return "AffineGrid", [data([2, rank, rank + 1]), ints([2, 3, *space])], some(align_corners=1), 1
    attributes = some(mode="nearest", padding_mode=choice(["border", "reflection"]), align_corners=1)
    return "GridSample", [data([2, 3, *space]), data([2, *points, rank])], attributes, 1


FAMILIES = [
    arithmetic, activation, power, cast, softmax, reduce, order, cumulative, rearrange, blocks, split,
    slicing, pad, indexing, one_hot, arange, product, einsum, convolution, pooling, norm, resize, recurrent,
    loss, attention, fourier, grid,
]  # fmt: skip
