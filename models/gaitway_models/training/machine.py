"""Where a run computes: its device and precision, and its place among the processes that `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from gaitway_models.errors import GaitwayError
from gaitway_models.parallel import usable_cores
from gaitway_models.training.cpu_layers import adapt_to_cpu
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
        padded = functional.pad(own_rows, (0, 0, 0, 0, rows.start, batch_size - rows.stop))
        whole: Tensor = _Summed.apply(padded)  # type: ignore[no-untyped-call]
        return whole

    def adapted(self, network: nn.Module) -> nn.Module:
        """The network with batch norms that span all processes, and the layers that suit this device."""
        if self.device.type == "cpu":
            adapt_to_cpu(network, float32=self.precision == "float32")
        elif self.processes > 1:
            network = nn.SyncBatchNorm.convert_sync_batchnorm(network)
        return network


def _fastest_precision(device: torch.device) -> Precision:
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.get_device_capability(device) >= (8, 0) else "float16"
    return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"  # Emulated, it is slower than float32.


class _Summed(torch.autograd.Function):
    """The sum over all processes, with gradients."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return _Summed.forward(ctx, gradients[0])
