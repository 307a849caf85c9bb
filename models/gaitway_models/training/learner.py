"""One training step, and the state that it changes."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel

from gaitway_models.networks.base import GaitNetwork
from gaitway_models.training.losses import Objective
from gaitway_models.training.machine import Machine
from gaitway_models.training.recipe import Optimiser, Recipe


class _Scored(nn.Module):
    """The network with its losses, as the one module whose gradients the processes average."""

    def __init__(self, network: nn.Module, objective: Objective, machine: Machine) -> None:
        super().__init__()
        self.network = network
        self.objective = objective
        self.machine = machine

    def forward(self, inputs: dict[str, Tensor], labels: Tensor) -> dict[str, Tensor]:
        with self.machine.autocast():
            descriptors = self.network(inputs)
        losses: dict[str, Tensor] = self.objective(self.machine.gather(descriptors.float(), len(labels)), labels)
        return losses


class Learner:
    """Takes over `network`: it is moved and rearranged for speed, so read its weights back with `weights`."""

    def __init__(self, network: GaitNetwork, classes: int, recipe: Recipe, machine: Machine) -> None:
        self.recipe = recipe
        self.machine = machine
        self.steps = 0
        self.batches = 0  # In float16, a batch at which the loss scale changes is not counted as a step.
        objective = Objective(recipe.loss, len(network.part_groups), network.width, classes, recipe.batch.sequences)
        self._scored = _Scored(machine.adapted(network), objective, machine).to(machine.device).train()
        for layer in self._scored.network.modules():
            if recipe.network.freeze_norms and isinstance(layer, _BatchNorm):
                layer.eval()
        if recipe.run.channels_last:
            for weight in self._scored.parameters():
                if weight.ndim == 4:
                    weight.data = weight.data.to(memory_format=torch.channels_last)
        torch.backends.cudnn.deterministic = recipe.run.deterministic
        torch.backends.cudnn.benchmark = not recipe.run.deterministic
        self._forward: nn.Module = self._scored
        if recipe.run.compile:
            self._scored.network.compile(dynamic=False)
        if machine.processes > 1:
            # A static graph may leave parameters unused, such as those that `finish_training` fits.
            self._forward = DistributedDataParallel(self._scored, static_graph=True)
        self._weights = [weight for weight in self._scored.parameters() if weight.requires_grad]
        self._optimiser = _optimiser(self._weights, recipe.optimiser, fused=machine.device.type == "cuda")
        self._scaler = torch.amp.GradScaler(machine.device.type, enabled=machine.precision == "float16")

    @property
    def learning_rate(self) -> float:
        return self.recipe.optimiser.learning_rate * self.recipe.schedule.share_at(self.steps)

    def learn(self, inputs: dict[str, Tensor], labels: Tensor) -> dict[str, Tensor]:
        """The losses stay on the device: only float16, which must read its loss scale, waits for a GPU here."""
        self._seed_dropout()
        self._optimiser.param_groups[0]["lr"] = self.learning_rate
        self._optimiser.zero_grad()
        losses = self._forward(inputs, labels)
        scale = self._scaler.get_scale()
        self._scaler.scale(losses["total"]).backward()
        if self.recipe.optimiser.clip_norm:
            self._scaler.unscale_(self._optimiser)
            nn.utils.clip_grad_norm_(self._weights, self.recipe.optimiser.clip_norm)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        self.batches += 1
        self.steps += self._scaler.get_scale() == scale
        return {name: value.detach() for name, value in losses.items()}

    def _seed_dropout(self) -> None:
        """From the batch's number, so that a resumed run needs no generator state."""
        seed = hash((self.recipe.seed, self.batches, self.machine.rank)) % 2**63
        if self.machine.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        torch.default_generator.manual_seed(seed)

    def weights(self) -> dict[str, Tensor]:
        return self._scored.network.state_dict()

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "batches": self.batches,
            "weights": self._scored.state_dict(),
            "optimiser": self._optimiser.state_dict()["state"],
            "scaler": self._scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.batches = state["steps"], state["batches"]
        self._scored.load_state_dict(state["weights"])
        # The groups stay this run's own, and each moment takes its weight's layout: the device may have changed.
        for index, moments in state["optimiser"].items():
            for name in moments.keys() - {"step"}:
                moments[name] = torch.empty_like(self._weights[index]).copy_(moments[name])
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state["optimiser"]})
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])


def _optimiser(weights: list[nn.Parameter], settings: Optimiser, fused: bool) -> torch.optim.Optimizer:
    common: dict[str, Any] = {"lr": settings.learning_rate, "weight_decay": settings.weight_decay}
    common["fused" if fused else "foreach"] = True
    if settings.name == "sgd":
        return torch.optim.SGD(weights, momentum=settings.momentum, **common)
    adam = torch.optim.AdamW if settings.name == "adamw" else torch.optim.Adam
    return adam(weights, betas=(settings.momentum, 0.999), **common)
