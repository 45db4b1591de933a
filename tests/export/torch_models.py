"""Small PyTorch models of the kinds that users bring."""

import warnings
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
import torchvision
from torch import nn


@dataclass
class Case:
    module: nn.Module
    # From a batch size and a length, to the inputs.
    inputs: object
    # For each input, the names of the axes that vary.
    axes: list = field(default_factory=lambda: [{0: "batch"}])
    oldest_opset: int = 9


class Net(nn.Module):
    """A function of the inputs and of some named layers."""

    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def randn(*shape):
    """Inputs of this shape after the batch, where None stands for the length."""
    return lambda batch, length: (torch.randn(batch, *[length if n is None else n for n in shape]),)


def mlp():
    layers = [nn.Linear(3, 8), nn.Tanh(), nn.Dropout(), nn.Linear(8, 8), nn.SiLU(), nn.BatchNorm1d(8)]
    return Case(nn.Sequential(*layers, nn.Linear(8, 1)), randn(3))


def activations():
    layers = nn.ModuleList([
        nn.ReLU(), nn.ReLU6(), nn.LeakyReLU(0.2), nn.PReLU(4), nn.ELU(0.7), nn.CELU(1.3), nn.SELU(),
        nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.Hardswish(), nn.Hardsigmoid(), nn.Hardtanh(),
        nn.Softplus(), nn.Softplus(2), nn.Softsign(), nn.Sigmoid(), nn.LogSigmoid(), nn.Tanhshrink(),
        nn.Softshrink(), nn.Hardshrink(), nn.Softmax(1), nn.LogSoftmax(-1), nn.GLU(1),
    ])  # fmt: skip
    net = Net(lambda net, x: torch.cat([f(2 * x) for f in net.layers], 1), layers=layers)
    return Case(net, randn(4, 3), oldest_opset=12)


def resnet():
    return Case(torchvision.models.resnet18(num_classes=5), randn(3, 32, 32))


def mobilenet():
    model = torchvision.models.mobilenet_v3_small(num_classes=5, width_mult=0.5)
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
    return Case(model, randn(3, 32, 32))


def unet():
    def forward(net, x):
        skip = F.silu(net.group(net.enter(x)))
        low = torch.tanh(net.instance(net.down(F.avg_pool2d(skip, 2))))
        ups = [net.up(low), F.interpolate(low, scale_factor=2.0)]
        ups.append(F.interpolate(low, size=skip.shape[2:], mode="bilinear", align_corners=True))
        ups.append(F.interpolate(low, scale_factor=2.0, mode="bicubic"))
        return net.leave(torch.cat([skip, *ups, F.pixel_shuffle(low, 2)], 1))

    net = Net(
        forward,
        enter=nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect"),
        group=nn.GroupNorm(2, 4),
        down=nn.Conv2d(4, 4, 3, padding=2, dilation=2, groups=2, bias=False),
        instance=nn.InstanceNorm2d(4, affine=True),
        up=nn.ConvTranspose2d(4, 2, 3, stride=2, padding=1, output_padding=1),
        leave=nn.Conv2d(19, 1, 1),
    )

    def inputs(batch, length):
        return (torch.randn(batch, 2, 2 * length, 6),)

    return Case(net, inputs, oldest_opset=11, axes=[{0: "batch", 2: "height"}])


def windows():
    modes = ["zeros", "reflect", "replicate", "circular"]
    layers = nn.ModuleList([
        *[nn.Conv2d(2, 2, (3, 2), stride=(2, 1), padding=(1, 2), padding_mode=mode) for mode in modes],
        nn.Conv2d(2, 2, (3, 2), padding="same"), nn.ConvTranspose2d(2, 4, 4, 2, 1, groups=2),
        nn.MaxPool2d(3, 2, 1), nn.MaxPool2d(2, 3, ceil_mode=True), nn.MaxPool2d(2, 1, dilation=2),
        nn.AvgPool2d(3, 2, 1), nn.AvgPool2d(3, 2, 1, count_include_pad=False), nn.LPPool2d(2, 2),
        nn.AvgPool2d(3, 2, ceil_mode=True), nn.AvgPool2d(3, 2, 1, ceil_mode=True), nn.AdaptiveAvgPool2d(1),
        nn.AdaptiveMaxPool2d(1), nn.ConstantPad2d((1, -1, 2, 0), 0.5), nn.LayerNorm([8, 6]),
        nn.Upsample(scale_factor=1.5, mode="bilinear"), nn.Upsample((5, 4)), nn.PixelUnshuffle(2),
        nn.Sequential(nn.Flatten(2), nn.Conv1d(2, 3, 5, 2), nn.MaxPool1d(2), nn.ConvTranspose1d(3, 1, 2)),
        nn.Sequential(nn.Unflatten(2, (2, 4)), nn.Conv3d(2, 2, 2, padding=1), nn.AvgPool3d(2)),
    ])  # fmt: skip
    net = Net(lambda net, x: torch.cat([f(x).flatten(1) for f in net.layers], 1), layers=layers)
    return Case(net, randn(2, 8, 6), oldest_opset=13)


def recurrent(layer):
    net = Net(lambda net, x: net.head(net.layer(x)[0]), layer=layer, head=nn.Linear(4, 2))
    return Case(net, randn(None, 3), [{0: "batch", 1: "steps"}])


def rnn():
    return recurrent(nn.RNN(3, 4, nonlinearity="relu", batch_first=True))


def gru():
    return recurrent(nn.GRU(3, 2, num_layers=2, bidirectional=True, batch_first=True))


def lstm():
    return recurrent(nn.LSTM(3, 2, num_layers=2, bidirectional=True, batch_first=True))


def lstm_with_states():
    def forward(net, x, h, c):
        y, states = net.layer(x, (h, c))
        return y, *states

    def inputs(batch, length):
        return torch.randn(length, batch, 3), torch.randn(2, batch, 4), torch.randn(2, batch, 4)

    axes = [{0: "steps", 1: "batch"}, {1: "batch"}, {1: "batch"}]
    return Case(Net(forward, layer=nn.LSTM(3, 4, num_layers=2)), inputs, axes)


def encoder_layer():
    return nn.TransformerEncoderLayer(8, 2, 8, activation="gelu", batch_first=True)


def causal_encoder():
    def forward(net, x):
        mask = torch.full((x.shape[1], x.shape[1]), -torch.inf, dtype=x.dtype).triu(1)
        return net.layer(net.scale * x + net.positions, mask)

    net = Net(forward, layer=encoder_layer(), scale=nn.Parameter(torch.tensor(1.5)))
    net.register_buffer("positions", torch.randn(3, 8))
    return Case(net, randn(3, 8), oldest_opset=14)


def padded_encoder():
    def forward(net, tokens, is_padding):
        return net.encoder(net.embedding(tokens), src_key_padding_mask=is_padding).mean(1)

    def inputs(batch, length):
        lengths = torch.randint(1, length, (batch, 1))
        return torch.randint(10, (batch, length)), torch.arange(length) >= lengths

    encoder = nn.TransformerEncoder(encoder_layer(), 2, nn.LayerNorm(8), enable_nested_tensor=False)
    net = Net(forward, embedding=nn.Embedding(10, 8), encoder=encoder)
    return Case(net, inputs, [{0: "batch"}] * 2, oldest_opset=14)


def tensor_code():
    def forward(net, x):
        q, k, v = net.project(x).chunk(3, -1)
        attended = F.scaled_dot_product_attention(q[:, None], k[:, None], v[:, None], is_causal=True)
        mixed = torch.einsum("bti,ij,bsj->bt", q, net.form, k)
        edited = x.clone()
        edited[:, 0] = x[:, -1] ** 2
        parts = [attended, mixed, edited, x.flip(1)[:, ::2], x.cumsum(1), x.var(1), x.norm(dim=2)]
        parts += [x.logsumexp(1), x.topk(2)[0], x.roll(1, 2), F.normalize(x), x.repeat(1, 2, 1), *x.unbind(2)]
        parts += [torch.where(x > 0, x.sin(), x.exp()), x.clamp(-0.5, 0.5), torch.atan2(q, k), x % 0.7]
        return torch.cat([part.flatten(1) for part in parts], 1)

    net = Net(forward, project=nn.Linear(3, 6), form=nn.Parameter(torch.randn(2, 2)))
    return Case(net, randn(None, 3), [{0: "batch", 1: "steps"}], oldest_opset=14)


MODELS = [
    mlp, activations, resnet, mobilenet, unet, windows, rnn, gru, lstm, lstm_with_states, causal_encoder,
    padded_encoder, tensor_code,
]  # fmt: skip


def build(model):
    """The case in evaluation mode, where no two weights are equal, since the exporters would merge them."""
    torch.manual_seed(0)
    case = model()
    with torch.no_grad():
        for x in [*case.module.parameters(), *case.module.buffers()]:
            if x.is_floating_point() and x.dim() == 1:
                x += 0.2 * torch.rand_like(x)
    case.module.eval()
    return case


def export(case, path, dynamo, dynamic, opset=None, **options):
    """Writes the model, with inputs named x0, x1 and so on, for a batch of 2 and a length of 3."""
    inputs = case.inputs(2, 3)
    names = [f"x{index}" for index in range(len(inputs))]
    if dynamic and dynamo:
        shapes = torch.export.ShapesCollection()
        for x, axes in zip(inputs, case.axes):
            shapes[x] = dict.fromkeys(axes, torch.export.Dim.AUTO)
        options["dynamic_shapes"] = shapes.dynamic_shapes(case.module, inputs)
    elif dynamic:
        options["dynamic_axes"] = dict(zip(names, case.axes))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            case.module, inputs, path, input_names=names, opset_version=opset, dynamo=dynamo, verbose=False,
            **options,
        )  # fmt: skip
