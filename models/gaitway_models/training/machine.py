"""Where a run computes: its device and precision, and its place among the processes that `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from gaitway_models.errors import GaitwayError
from gaitway_models.parallel import usable_cores
from gaitway_models.training.recipe import Precision, Run


@dataclass(frozen=True)
class Machine:
    device: torch.device
    precision: Precision
    workers: int  # Loader processes.
    rank: int = 0
    processes: int = 1

    @classmethod
    def choose(cls, run: Run) -> Self:
        gpus, local_rank = torch.cuda.device_count(), int(os.environ.get("LOCAL_RANK", 0))
        on_gpu = run.device == "cuda" or (run.device == "auto" and gpus > 0)
        if on_gpu and local_rank >= gpus:
            detail = f"This run needs {local_rank + 1} GPU(s), and PyTorch {torch.__version__} sees {gpus}."
            raise GaitwayError("no_gpu", f"{detail} Start fewer processes, or add --set run.device=cpu.")
        device = torch.device("cuda", local_rank) if on_gpu else torch.device("cpu")
        spare_cores = usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) - 2
        # On a CPU, loading is a thousandth of a step, and workers would only take cores from it.
        workers = min(max(spare_cores, 1), 12) if on_gpu else 0
        return cls(
            device,
            _fastest_precision(device) if run.precision == "auto" else run.precision,
            workers if run.workers is None else run.workers,
            int(os.environ.get("RANK", 0)),
            int(os.environ.get("WORLD_SIZE", 1)),
        )

    @property
    def leads(self) -> bool:
        """Whether this is the process that logs, and writes checkpoints and the bundle."""
        return self.rank == 0

    def rows(self, batch_size: int) -> range:
        return range(batch_size * self.rank // self.processes, batch_size * (self.rank + 1) // self.processes)

    def autocast(self) -> torch.autocast:
        half = torch.float16 if self.precision == "float16" else torch.bfloat16
        return torch.autocast(self.device.type, half, enabled=self.precision != "float32")

    @contextmanager
    def joined(self) -> Iterator[None]:
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        if self.processes == 1:
            yield
            return
        distributed.init_process_group("nccl" if self.device.type == "cuda" else "gloo")
        try:
            yield
        finally:
            distributed.destroy_process_group()

    def gather(self, own_rows: Tensor, batch_size: int) -> Tensor:
        """The whole batch's descriptors (N x parts x width), so that every process computes the same loss.

        Each process's rows then get the gradient once from every process, which the averaging of gradients undoes.
        """
        if self.processes == 1:
            return own_rows
        rows = self.rows(batch_size)
        return _summed(functional.pad(own_rows, (0, 0, 0, 0, rows.start, batch_size - rows.stop)))

    def share_batch_norms(self, module: nn.Module) -> nn.Module:
        if self.processes == 1:
            return module
        if self.device.type == "cuda":
            shared: nn.Module = nn.SyncBatchNorm.convert_sync_batchnorm(module)
            return shared
        for child in module.modules():
            if isinstance(child, _BatchNorm):
                child.__class__ = _SharedBatchNorm
        return module


def _fastest_precision(device: torch.device) -> Precision:
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.get_device_capability(device) >= (8, 0) else "float16"
    return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"  # Emulated, it is slower than float32.


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return _summed(gradients[0])


def _summed(values: Tensor) -> Tensor:
    """The sum over all processes, with gradients."""
    total: Tensor = _Sum.apply(values)
    return total


class _SharedBatchNorm(_BatchNorm):
    """Statistics over all processes' rows. PyTorch's SyncBatchNorm does this on GPUs only."""

    def forward(self, input: Tensor) -> Tensor:
        values = input.float().movedim(1, -1)
        rows = values.reshape(-1, self.num_features)
        count = _summed(rows.new_tensor(len(rows)))
        mean = _summed(rows.sum(0)) / count
        variance = _summed((rows - mean).square().sum(0)) / count
        if self.running_mean is not None and self.running_var is not None and self.num_batches_tracked is not None:
            self.num_batches_tracked += 1
            share = 1 / int(self.num_batches_tracked) if self.momentum is None else self.momentum
            self.running_mean.lerp_(mean.detach(), share)
            self.running_var.lerp_(variance.detach() * count / (count - 1), share)
        values = (values - mean) * (variance + self.eps).rsqrt()
        return (values * self.weight + self.bias if self.affine else values).movedim(-1, 1).to(input.dtype)
