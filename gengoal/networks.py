"""The small networks that the models on latent states share."""

from contextlib import AbstractContextManager, nullcontext
from typing import Self, cast

import torch
from torch import Tensor, nn

from gengoal.encoders.labels import pixel_centres

Losses = dict[str, Tensor]
"""Named terms, which training adds up."""


def full_precision(like: Tensor) -> AbstractContextManager[object]:
    """For layers that output positions, which bfloat16 would round to a third of a pixel."""
    device = like.device.type
    return torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext()


class ConvBlock(nn.Sequential):
    """Convolution, batch norm and ReLU. Outside training the norm is folded into the convolution."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1) -> None:
        conv = nn.Conv2d(inputs, outputs, size, stride, dilation, dilation, bias=False)
        super().__init__(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
        self._geometry = stride, dilation, dilation
        self._folded: tuple[Tensor, Tensor] | None = None
        self.register_load_state_dict_post_hook(ConvBlock._unfold)

    def _unfold(self, _: object = None) -> None:
        self._folded = None

    def train(self, mode: bool = True) -> Self:
        self._unfold()
        return super().train(mode)

    def forward(self, x: Tensor) -> Tensor:
        if self.training or torch.is_grad_enabled():
            self._unfold()
            return super().forward(x)
        if not self._folded or self._folded[0].device != x.device:
            conv, norm = cast(nn.Conv2d, self[0]), cast(nn.BatchNorm2d, self[1])
            assert norm.running_mean is not None and norm.running_var is not None
            weight, bias = nn.utils.fuse_conv_bn_weights(
                conv.weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
            self._folded = weight.detach().contiguous(memory_format=torch.channels_last), bias.detach()
        return nn.functional.conv2d(x, *self._folded, *self._geometry).relu_()


class Perceptron(nn.Module):
    """Residual hidden layers."""

    def __init__(self, inputs: int, width: int, depth: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, width)
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(depth - 1))
        self.last = nn.Linear(width, outputs)

    def forward(self, *inputs: Tensor) -> Tensor:
        # Calling a layer as a module takes longer than its arithmetic on one row.
        x = nn.functional.silu(self.first.forward(torch.cat(inputs, dim=-1)))
        for layer in self.hidden:
            x = x + nn.functional.silu(layer.forward(x))
        with full_precision(x):
            return self.last.forward(x.float())


class GridNet(nn.Module):
    """From grids (batch, channels, rows, columns) and vectors to a grid. Every cell hears of the whole."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(inputs + 2, width, 1)
        self.near = nn.ModuleList(nn.Conv2d(width, width, 3, padding=step, dilation=step) for step in (1, 2))
        self.whole = nn.Linear(2 * width, width)
        self.mix = nn.Conv2d(width, width, 1)
        self.last = nn.Conv2d(width, outputs, 1)

    def forward(self, grid: Tensor, *others: Tensor) -> Tensor:
        places = pixel_centres(*grid.shape[2:]).to(grid).expand(len(grid), -1, -1, -1)
        cells = [
            each.permute(0, 2, 3, 1) if each.ndim == 4 else each[:, None, None].expand(*places.shape[:3], -1)
            for each in (grid, *others)
        ]
        x = nn.functional.silu(self.first(torch.cat([*cells, places], dim=3).permute(0, 3, 1, 2)))
        x = x + nn.functional.silu(self.near[0](x))
        x = x + self.whole(torch.cat([x.mean((2, 3)), x.amax((2, 3))], dim=1))[..., None, None]
        x = x + nn.functional.silu(self.near[1](x))
        return self.last(x + nn.functional.silu(self.mix(x)))


def attended(maps: Tensor) -> Tensor:
    """(batch, 3 * points) from (batch, 4 * points, rows, columns): where each point is, and a value there."""
    with full_precision(maps):
        parts = maps.float().flatten(2).unflatten(1, (-1, 4))
        attention, cells = parts[:, :, 0].softmax(2), pixel_centres(*maps.shape[2:]).to(parts).flatten(0, 1)
        found = (attention[:, :, None] * parts[:, :, 1:]).sum(3)
        return torch.cat([3 * (attention @ cells) + 0.2 * found[..., :2], found[..., 2:]], dim=2).flatten(1)


def has_bf16(device: str) -> bool:
    """Whether bfloat16 is native. Emulated, it is slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()
