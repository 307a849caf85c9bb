"""Layers as they are computed in training on a CPU. Their weights, and so checkpoints and bundles, stay the same."""

import math
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from gaitway_models.training.cpu_winograd import WinogradConv2d

_PARTIAL_SUMS = 256


def adapt_to_cpu(module: nn.Module, float32: bool) -> None:
    for layer in module.modules():
        if type(layer) in (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d):
            layer.__class__ = _CpuBatchNorm
        elif float32 and type(layer) is nn.Conv2d and WinogradConv2d.suits(layer):  # bfloat16 is too coarse for it.
            layer.__class__ = WinogradConv2d
        elif type(layer) is nn.Conv2d and layer.kernel_size == (1, 1) and layer.padding == (0, 0):
            layer.__class__ = _PointConv2d


class _PointConv2d(nn.Conv2d):
    """Strides by slicing: the gradient of PyTorch's strided 1 x 1 convolution overruns memory on narrow maps."""

    def forward(self, input: Tensor) -> Tensor:
        kept = input[..., :: self.stride[0], :: self.stride[1]]
        return functional.conv2d(kept, self.weight, self.bias, groups=self.groups)


class _CpuBatchNorm(_BatchNorm):
    """Batch norm with two things that PyTorch's lacks on a CPU.

    Its statistics cover all processes' rows; SyncBatchNorm does that on GPUs only. And they stay exact: on
    channels-last maps PyTorch keeps one float32 sum for each thread, whose variance is 13% off at the papers' batch.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return functional.batch_norm(
                input, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps
            )
        with torch.no_grad():
            count, mean, variance = _statistics(input.movedim(1, -1).reshape(-1, self.num_features))
        if self.running_mean is not None and self.running_var is not None and self.num_batches_tracked is not None:
            self.num_batches_tracked += 1
            share = 1 / int(self.num_batches_tracked) if self.momentum is None else self.momentum
            self.running_mean.lerp_(mean, share)
            self.running_var.lerp_(variance * count / (count - 1), share)
        scale = self.weight if self.affine else torch.ones_like(mean)
        normed: Tensor = _Normalise.apply(  # type: ignore[no-untyped-call]
            input, scale, self.bias, count, mean, variance, self.eps
        )
        return normed


def _statistics(rows: Tensor) -> tuple[float, Tensor, Tensor]:
    """Count, mean and variance. Neighbouring rows count as more channels, so that each sum is a short one."""
    groups = math.gcd(len(rows), _PARTIAL_SUMS) if len(rows) > 16 * _PARTIAL_SUMS else 1
    wide = rows.reshape(len(rows) // groups, -1)
    running = torch.zeros(2, wide.shape[1])  # Only there to make the results float32.
    found = torch.batch_norm_update_stats(wide, running[0], running[1], 0)
    means, variances = (each.double().view(groups, -1) for each in found)
    sums = len(wide) * torch.stack([torch.ones_like(means), means, variances + means**2]).sum(dim=1)
    if distributed.is_initialized():
        distributed.all_reduce(sums)
    mean = sums[1] / sums[0]
    return float(sums[0, 0]), mean.float(), (sums[2] / sums[0] - mean**2).clamp(min=0).float()


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        scale: Tensor,
        shift: Tensor | None,
        count: float,
        mean: Tensor,
        variance: Tensor,
        eps: float,
    ) -> Tensor:
        ctx.save_for_backward(x, scale, mean, (variance + eps).rsqrt())
        ctx.count = count
        return functional.batch_norm(x, mean, variance, scale, shift, eps=eps)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        x, scale, mean, inverse_spread = ctx.saved_tensors
        by_x, by_scale, by_shift = torch.ops.aten.native_batch_norm_backward(
            gradients[0], x, scale, None, None, mean, inverse_spread, True, 0.0, [True] * 3
        )
        if distributed.is_initialized():
            # With z = (x - mean) / spread, dx = scale / spread * (dy - mean(dy) - z * mean(dy * z)). The kernel took
            # those two means over this process's rows, so put the whole batch's in their place.
            own = torch.stack([by_scale, by_shift])
            distributed.all_reduce(total := own.clone())
            slope, offset = (own * x.shape[1] / x.numel() - total / ctx.count) * scale * inverse_spread
            by_x += functional.batch_norm(x, mean, inverse_spread**-2, slope, offset, eps=1e-30)
        return by_x, by_scale, by_shift if ctx.needs_input_grad[2] else None, None, None, None, None
