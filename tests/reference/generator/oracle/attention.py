"""Attention, its cache of keys and values, and rotary positions."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    scale: float,
    causal: bool,
) -> Tensor:
    if causal:
        positions = torch.arange(q.shape[-2]) if positions is None else positions
        earlier = torch.arange(k.shape[-2]) <= positions[..., None]
        mask = earlier if mask is None else mask & earlier
    if bias is not None:
        mask = bias if mask is None else torch.where(mask, bias, -torch.inf)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return F.scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True)


def cached_attention(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None, *, chunks: list[int], capacity: int
) -> Tensor:
    """Reading a sequence in chunks must give what reading it at once does."""
    length = sum(chunks)
    assert length == q.shape[-2] <= capacity
    bias = None if bias is None else bias[..., :length]
    return attention(q, k, v, bias=bias, scale=q.shape[-1] ** -0.5, causal=True)


def rotary(x: Tensor, positions: Tensor, frequencies: list[float]) -> Tensor:
    angles = positions[..., None].double() * torch.tensor(frequencies, dtype=torch.float64)
    cos, sin = (factor.to(x.dtype) for factor in (angles.cos(), angles.sin()))
    turned = torch.complex(*x.chunk(2, -1)) * torch.complex(cos, sin)
    return torch.cat([turned.real, turned.imag], -1)


ATTENTION: dict[str, Callable[..., Tensor]] = {
    "attention": attention,
    "cached_attention": cached_attention,
    "rotary": rotary,
}
