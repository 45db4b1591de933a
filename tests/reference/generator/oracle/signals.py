"""The `signals` group: sampling, alignment and short-time Fourier transforms."""

from itertools import groupby, product

import torch
import torch.nn.functional as F
from torch import Tensor

from .losses import REDUCTIONS
from .ops import Table


def grid_sample(x: Tensor, grid: Tensor, **options) -> Tensor:
    """PyTorch's second derivative mixes in its default type, so the sampling is always in float64."""
    return F.grid_sample(x.double(), grid.double(), **options).to(x.dtype)


def ctc_term(scores: Tensor, labels: list[int], blank: int) -> Tensor:
    """Sums over every path that spells the labels. It is 0 if there is none."""
    steps, classes = scores.shape
    paths = product(range(classes), repeat=steps)
    paths = [path for path in paths if [c for c, _ in groupby(path) if c != blank] == labels]
    if not paths:
        return 0 * scores.sum()
    return -scores[torch.arange(steps), torch.tensor(paths)].sum(1).logsumexp(0)


def ctc_loss(x: Tensor, target: Tensor, input_lengths: Tensor, target_lengths: Tensor, **options) -> Tensor:
    """PyTorch's loss has no second derivative, so it only checks this one's value and gradient."""
    scores = x.log_softmax(2)
    samples = zip(scores, target, input_lengths, target_lengths)
    terms = torch.stack([ctc_term(s[:n], t[:m].tolist(), options["blank"]) for s, t, n, m in samples])
    if options["reduction"] == "mean":
        terms = terms / target_lengths.clamp(min=1)
    y = REDUCTIONS[options["reduction"]](terms)
    own = F.ctc_loss(scores.transpose(0, 1), target, input_lengths, target_lengths, **options)
    torch.testing.assert_close(y, own)
    torch.testing.assert_close(*(torch.autograd.grad(z.sum(), x, retain_graph=True) for z in (y, own)))
    return y


def framing(x: Tensor, window: Tensor | None, n_fft: int) -> dict:
    window = torch.ones(n_fft, dtype=x.dtype) if window is None else window
    return {"n_fft": n_fft, "window": window, "win_length": len(window)}


def stft(x: Tensor, n_fft: int, window: Tensor | None = None, **options) -> Tensor:
    return torch.view_as_real(torch.stft(x, **framing(x, window, n_fft), **options, return_complex=True))


def istft(x: Tensor, n_fft: int, window: Tensor | None = None, **options) -> Tensor:
    return torch.istft(torch.complex(x[..., 0], x[..., 1]), **framing(x, window, n_fft), **options)


SIGNALS: Table = {
    "grid_sample": grid_sample,
    "ctc_loss": ctc_loss,
    "stft": stft,
    "istft": istft,
}
