"""The other side of the benchmarks: MHRGait++ in plain eager PyTorch, with 3D convolutions, as it is specified.

Its tensors have the checkpoints' names, and a test holds it to the reference descriptors.
"""

import zlib

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gaitway_models.networks.pose_encoders import BODY, HANDS, Groups


def seeded_tensor(name: str, shape: tuple[int, ...], seed: int = 0) -> Tensor:
    """The values with which the reference descriptors were made. Each tensor's draw depends only on its name."""
    draw = np.random.RandomState((zlib.crc32(name.encode()) + seed) & 0xFFFFFFFF)
    leaf = name.rpartition(".")[2]
    if leaf == "num_batches_tracked":
        return torch.zeros((), dtype=torch.int64)
    if len(shape) == 1:
        is_scale = leaf in ("weight", "running_var")
        return torch.tensor(draw.uniform(0.5, 1.5, shape) if is_scale else draw.normal(0, 0.1, shape)).float()
    inputs = shape[1] if leaf == "fc_bin" else np.prod(shape[1:])
    return torch.tensor(draw.normal(0, 1, shape) / np.sqrt(inputs)).float()


def seeded_network(blocks: tuple[int, ...] = (1, 1, 1, 1), seed: int = 0) -> "MHRGaitPlusPlus":
    """Full width, in evaluation mode."""
    network = MHRGaitPlusPlus(blocks=blocks)
    shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    network.load_state_dict({name: seeded_tensor(name, shape, seed) for name, shape in shapes.items()})
    return network.eval()


class EachFrame(nn.Module):
    """Runs 2D layers on the frames of N x C x T x H x W."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.forward_block = nn.Sequential(*layers)

    def forward(self, video: Tensor) -> Tensor:
        maps = self.forward_block(video.transpose(1, 2).flatten(0, 1))
        return maps.unflatten(0, (len(video), -1)).transpose(1, 2).contiguous()


def _conv(channels: int, width: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(channels, width, 3, stride, 1, bias=False)


class PlainBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(width, width), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _conv(width, width), nn.BatchNorm2d(width)

    def forward(self, maps: Tensor) -> Tensor:
        return self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_())).add_(maps).relu_()


class PseudoBlock(nn.Module):
    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1 = EachFrame(_conv(channels, width, stride), nn.BatchNorm2d(width), nn.ReLU(inplace=True))
        self.conv2 = EachFrame(_conv(width, width), nn.BatchNorm2d(width))
        self.shortcut3d = nn.Conv3d(width, width, (3, 1, 1), padding=(1, 0, 0), bias=False)
        self.sbn = nn.BatchNorm3d(width)
        self.downsample = nn.Sequential()
        if stride > 1 or channels != width:
            self.downsample += nn.Sequential(
                nn.Conv3d(channels, width, 1, (1, stride, stride), bias=False), nn.BatchNorm3d(width)
            )

    def forward(self, video: Tensor) -> Tensor:
        inner = self.conv1(video)
        inner = (inner + self.sbn(self.shortcut3d(inner))).relu_()
        return self.conv2(inner).add_(self.downsample(video)).relu_()


class SeparateLinear(nn.Module):
    def __init__(self, parts: int, features: int, width: int) -> None:
        super().__init__()
        self.fc_bin = nn.Parameter(nn.init.xavier_uniform_(torch.empty(parts, features, width)))

    def forward(self, parts: Tensor) -> Tensor:
        return torch.einsum("npi,pio->npo", parts, self.fc_bin)


class MixerBlock(nn.Module):
    def __init__(self, tokens: int, hidden: int) -> None:
        super().__init__()
        self.token_norm, self.channel_norm = nn.LayerNorm(hidden), nn.LayerNorm(hidden)
        self.token_expand, self.token_project = nn.Linear(tokens, 4 * tokens), nn.Linear(4 * tokens, tokens)
        self.channel_expand, self.channel_project = nn.Linear(hidden, 2 * hidden), nn.Linear(2 * hidden, hidden)
        self.drop = nn.Dropout(0.2)

    def forward(self, tokens: Tensor) -> Tensor:
        mixed = self.drop(functional.gelu(self.token_expand(self.token_norm(tokens).mT)))
        tokens = tokens + self.drop(self.token_project(mixed)).mT
        mixed = self.drop(functional.gelu(self.channel_expand(self.channel_norm(tokens))))
        return tokens + self.drop(self.channel_project(mixed))


class Mixer(nn.Module):
    def __init__(self, groups: Groups, hidden: int) -> None:
        super().__init__()
        self.order = nn.Buffer(torch.tensor([index for group in groups for index in group]), persistent=False)
        self.hub_embed = nn.Parameter(torch.zeros(1, 1, 1, hidden))
        self.node_projs = nn.ModuleList(nn.Linear(len(group), hidden) for group in groups)
        self.field_embed, self.node_embed = nn.Embedding(1, hidden), nn.Embedding(len(groups) + 1, hidden)
        self.mixer_blocks = nn.Sequential(*(MixerBlock(len(groups) + 1, hidden) for _ in range(4)))
        self.pool_norm, self.pool_score = nn.LayerNorm(hidden), nn.Linear(hidden, 1)
        self.frame_proj = nn.Sequential(
            nn.LayerNorm(2 * hidden), nn.Linear(2 * hidden, hidden), nn.GELU(), nn.Dropout(0.2)
        )

    def forward(self, mhr: Tensor) -> Tensor:
        groups = mhr[..., self.order].split([layer.in_features for layer in self.node_projs], dim=-1)
        tokens = torch.stack([layer(group) for layer, group in zip(self.node_projs, groups, strict=True)], dim=2)
        tokens = torch.cat([tokens, self.hub_embed.expand(*mhr.shape[:2], -1, -1)], dim=2)
        tokens = self.mixer_blocks(tokens + self.field_embed.weight + self.node_embed.weight)
        nodes = tokens[:, :, :-1]
        pooled = (self.pool_score(self.pool_norm(nodes)).softmax(dim=2) * nodes).sum(dim=2)
        return self.frame_proj(torch.cat([pooled, tokens[:, :, -1]], dim=-1))


class Temporal(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        narrow = hidden // 4
        self.down, self.down_norm = nn.Linear(hidden, narrow), nn.LayerNorm(narrow)
        self.temporal, self.temporal_norm = nn.Conv1d(narrow, narrow, 9, padding=4), nn.LayerNorm(narrow)
        self.up, self.up_norm = nn.Linear(narrow, hidden), nn.LayerNorm(hidden)

    def forward(self, frames: Tensor) -> Tensor:
        narrow = functional.dropout(self.down_norm(self.down(frames)).relu(), 0.1, self.training)
        return frames + self.up_norm(self.up(self.temporal_norm(self.temporal(narrow.mT).mT).relu()))


class MHRGait(nn.Module):
    def __init__(self, hidden: int, width: int) -> None:
        super().__init__()
        self.body_mixer, self.body_temporal = Mixer(BODY, hidden), Temporal(hidden)
        self.hand_mixer, self.hand_temporal = Mixer(HANDS, hidden), Temporal(hidden)
        self.FCs = SeparateLinear(2, hidden, width)

    def forward(self, mhr: Tensor) -> Tensor:
        streams = self.body_temporal(self.body_mixer(mhr)), self.hand_temporal(self.hand_mixer(mhr))
        return self.FCs(torch.stack([stream.max(dim=1).values for stream in streams], dim=1))


class MHRGaitPlusPlus(nn.Module):
    """From silhouettes (N x T x 64 x 44) and MHR values (N x T x 389) to N x 18 x width."""

    def __init__(
        self,
        channels: tuple[int, ...] = (64, 128, 256, 512),
        blocks: tuple[int, ...] = (1, 1, 1, 1),
        hidden: int = 256,
        width: int = 256,
    ) -> None:
        super().__init__()
        self.layer0 = EachFrame(_conv(1, channels[0]), nn.BatchNorm2d(channels[0]), nn.ReLU(inplace=True))
        self.layer1 = EachFrame(*(PlainBlock(channels[0]) for _ in range(blocks[0])))
        self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(
                PseudoBlock(channels[stage - 1], channels[stage], stride),
                *(PseudoBlock(channels[stage], channels[stage], 1) for _ in range(blocks[stage] - 1)),
            )
            for stage, stride in ((1, 2), (2, 2), (3, 1))
        )
        self.sil_FCs = SeparateLinear(16, channels[3], width)
        self.mhr = MHRGait(hidden, width)

    def forward(self, silhouettes: Tensor, mhr: Tensor) -> Tensor:
        video = self.layer4(self.layer3(self.layer2(self.layer1(self.layer0(silhouettes[:, None])))))
        strips = video.max(dim=2).values.flatten(2).unflatten(2, (16, -1))  # N x C x strips x pixels
        parts = strips.mean(dim=3) + strips.max(dim=3).values
        return torch.cat([self.sil_FCs(parts.mT), self.mhr(mhr)], dim=1)
