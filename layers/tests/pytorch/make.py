"""Writes PyTorch's side of `main.rs`: `python make.py > expected.txt`.

Each line holds a case's name, its output's shape, and that output's product with a fixed vector.
"""

import math

import torch
import torch.nn.functional as F
from torch import nn

torch.set_default_dtype(torch.float64)


def wave(name, *shape):
    phase = 0
    for byte in name.encode():
        phase = (phase * 31 + byte) % 1009
    i = torch.arange(math.prod(shape), dtype=torch.float64)
    return (0.8 * torch.sin(phase + 1.7 * i + 0.3 * i * i)).reshape(shape)


def filled(layer, prefix=""):
    for name, tensor in layer.state_dict().items():
        tensor.copy_(wave(prefix + name, *tensor.shape))
    return layer


def block(norm_first, activation, **masks):
    layer = nn.TransformerEncoderLayer(4, 2, 5, 0.0, activation, batch_first=True, norm_first=norm_first)
    return filled(layer)(sequence, **masks)


def stacked(kind, **options):
    return filled(kind(4, 2, num_layers=2, batch_first=True, **options))


def padded(mode):
    return filled(nn.Conv2d(2, 3, (3, 2), stride=(1, 2), padding=(2, 1), padding_mode=mode))(image)


def unrolled(cell, steps):
    outputs, carry = [], None
    for x in steps.unbind(1):
        carry = cell(x, carry)
        outputs.append(carry[0] if isinstance(carry, tuple) else carry)
    return torch.stack(outputs, 1)


def masked_lstm():
    packed = nn.utils.rnn.pack_padded_sequence(sequence, [3, 2], batch_first=True)
    carry = (wave("h", 4, 2, 2), wave("c", 4, 2, 2))
    y, (h, c) = stacked(nn.LSTM, bidirectional=True)(packed, carry)
    y, _ = nn.utils.rnn.pad_packed_sequence(y, batch_first=True)
    return torch.cat([y.flatten(), h.flatten(), c.flatten()])


def rotary(first, second):
    angles = torch.outer(torch.arange(2.0, 5.0), 100.0 ** -torch.tensor([0.0, 0.5]))
    turned = torch.complex(sequence[..., first], sequence[..., second]) * torch.exp(1j * angles)
    y = torch.empty_like(sequence)
    y[..., first], y[..., second] = turned.real, turned.imag
    return y


def sines_and_cosines(angles):
    return torch.cat([angles.sin(), angles.cos()], -1)


def siren():
    first, last = filled(nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 2)))
    return last(torch.sin(3 * first(sequence)))


def spectral(is_training):
    return filled(nn.utils.spectral_norm(nn.Conv2d(2, 3, 2))).train(is_training)(image)


def spectral_1d(x, modes):
    weight = torch.view_as_complex(wave("weight", 3, 2, modes, 2))
    return torch.fft.irfft(torch.einsum("bik,oik->bok", torch.fft.rfft(x)[..., :modes], weight), x.shape[-1])


def spectral_2d(x, rows, columns):
    weight, z = torch.view_as_complex(wave("weight", 3, 2, 2 * rows - 1, columns, 2)), torch.fft.rfft2(x)
    y = z.new_zeros(len(x), 3, *z.shape[2:])
    for k in range(1 - rows, rows):
        y[:, :, k, :columns] = torch.einsum("bik,oik->bok", z[:, :, k, :columns], weight[:, :, k])
    return torch.fft.irfft2(y, x.shape[2:])


sequence, image = wave("x", 2, 3, 4), wave("x", 2, 2, 5, 4)
window = {"kernel_size": (2, 3), "dilation": (2, 1), "padding": (1, 1), "stride": (1, 2)}
forwards = unrolled(filled(nn.GRUCell(4, 2), "forward."), sequence)
backwards = unrolled(filled(nn.LSTMCell(4, 3), "backward."), sequence.flip(1)).flip(1)
window_sizes = torch.tensor([[4], [6], [4]])
kept = torch.tensor([[True, True, True], [True, True, False]])

cases = {
    "scale": torch.tanh(sequence * wave("weight", 3, 4) + wave("bias", 3, 4)),
    "prelu": filled(nn.PReLU(3))(sequence),
    "prelu_shared": filled(nn.PReLU(1))(sequence),
    "input_scaling": (sequence - wave("offset", 4)) / wave("scale", 4),
    "sinusoidal": sines_and_cosines(sequence[..., None] * torch.tensor([1.0, 0.01])),
    "rotary": rotary([0, 1], [2, 3]),
    "rotary_interleaved": rotary([0, 2], [1, 3]),
    "fourier": sines_and_cosines(2 * math.pi * sequence @ wave("frequencies", 3, 4).T),
    "siren": siren(),
    "lp_pool_2": F.lp_pool2d(image, 2, (2, 2)),
    "lp_pool_3": F.lp_pool2d(image.abs(), 3, (3, 2), 1),
    "adaptive_lp": (F.adaptive_avg_pool2d(image.abs() ** 1.5, (3, 2)) * window_sizes) ** (1 / 1.5),
    "global_lp": torch.linalg.vector_norm(image, 3, (2, 3), keepdim=True),
    "weight_norm": filled(nn.utils.weight_norm(nn.Conv2d(2, 3, 2)))(image),
    "spectral_train": spectral(True),
    "spectral_test": spectral(False),
    "spectral_conv_1d": spectral_1d(wave("x", 2, 2, 9), 3),
    "spectral_conv_2d": spectral_2d(image, 2, 2),
    "conv_circular": padded("circular"),
    "conv_reflect": padded("reflect"),
    "conv_replicate": padded("replicate"),
    "true_transpose": F.conv_transpose2d(image, wave("weight", 2, 3, 2, 3).flip(2, 3), wave("bias", 3)),
    "upsample_by": F.interpolate(image, scale_factor=(2, 3), mode="bilinear"),
    "shuffle_1d": wave("x", 2, 4, 3).reshape(2, 2, 2, 3).transpose(2, 3).reshape(2, 2, 6),
    "activated_norm": torch.tanh(filled(nn.GroupNorm(1, 2))(image)),
    "celu": F.celu(3 * sequence, 0.7),
    "threshold": F.threshold(3 * sequence, 1.0, 0.0),
    "softshrink": F.softshrink(3 * sequence, 0.5),
    "tanhshrink": F.tanhshrink(3 * sequence),
    "lisht": 3 * sequence * torch.tanh(3 * sequence),
    "logcosh": torch.log(torch.cosh(3 * sequence)),
    "block": block(True, lambda x: F.gelu(x, approximate="tanh")),
    "block_post_causal": block(False, F.relu, src_mask=torch.ones(3, 3).triu(1).bool()),
    "block_masked": block(False, F.relu, src_key_padding_mask=~kept),
    "stacked_rnn": stacked(nn.RNN, bias=False)(sequence)[0],
    "stacked_gru": stacked(nn.GRU, bidirectional=True)(sequence)[0],
    "final_gru": torch.cat(list(stacked(nn.GRU, bidirectional=True)(sequence)[1][-2:]), 1),
    "masked_lstm": masked_lstm(),
    "recurrence": unrolled(filled(nn.LSTMCell(4, 2)), sequence),
    "bidirectional": torch.cat([forwards, backwards], 2),
    "reshape": sequence.reshape(2, 6, 2),
    "select": sequence[:, :, 1],
    "select_last": sequence[:, -1],
    "reverse": sequence.flip(1),
    "glu": F.glu(sequence, 2),
    "unfold": F.unfold(image, **window),
    "fold": F.fold(wave("x", 2, 12, 10), (5, 4), **window),
}
for name, y in cases.items():
    print(f"{name}; {list(y.shape)}; {(y * wave('probe', *y.shape)).sum().item()!r}")
