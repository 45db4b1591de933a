"""Problems of the `ops` group for what language models ask of attention."""

from oracle.case import Arrays

from .draw import Draw, Family, Problem


def operands(d: Draw, queries: int, keys: int, group: int) -> Arrays:
    batch, heads, width, value_width = 2, d.integer(1, 2), *d.integers(2, 2, 4)
    return {
        "q": d.normal([batch, heads * group, queries, width]),
        "k": d.normal([batch, heads, keys, width]),
        "v": d.normal([batch, heads, keys, value_width]),
    }


def attention(d: Draw, extra: str | None) -> Problem:
    queries, keys = d.integers(2, 3, 5)
    inputs = operands(d, queries, keys, d.cover("group", (1, 2) if extra else (2, 3)))
    rows = list(inputs["q"].shape[:-1])
    masked, causal = d.cover("masking", ((False, False), (True, False), (False, True), (True, True)))
    if masked:
        inputs["mask"] = d.mask([*d.broadcastable(rows[:2]), queries, keys])
    if extra == "bias":
        inputs["bias"] = d.normal([*d.broadcastable(rows), keys])
    if extra == "positions":
        inputs["positions"] = d.indices(d.cover("shape", ([queries], [2, 1, queries])), keys + 1)
    call = {"op": "attention", "scale": d.real(0.3, 1), "causal": causal or extra == "positions"}
    return Problem(call, inputs)


def cached_attention(d: Draw) -> Problem:
    chunks = d.cover("chunks", ([1, 1, 1], [3, 1, 1], [2, 3], [4]))
    length = sum(chunks)
    capacity = length + d.cover("room", (0, 3))
    inputs = operands(d, length, length, d.cover("group", (1, 2)))
    if d.flag("bias"):
        inputs["bias"] = d.normal([inputs["q"].shape[1], 1, capacity])
    return Problem({"op": "cached_attention", "chunks": chunks, "capacity": capacity}, inputs)


def rotary(d: Draw) -> Problem:
    length, pairs = d.integers(2, 2, 4)
    positions = d.indices(d.cover("shape", ([length], [2, 1, length])), d.cover("context", (9, 100_000)))
    call = {"op": "rotary", "frequencies": [d.real(0.001, 1) for _ in range(pairs)]}
    return Problem(call, {"x": d.normal([2, 2, length, 2 * pairs]), "positions": positions})


FAMILIES = [
    Family("attention_grouped", 4, attention, (None,)),
    Family("attention_bias", 4, attention, ("bias",)),
    Family("attention_positions", 4, attention, ("positions",)),
    Family("cached_attention", 4, cached_attention),
    Family("rotary", 2, rotary),
]
