"""From one frame's MHR values to one feature for each stream: MHRGait's grouped mixer and the paper's ablations."""

from itertools import accumulate, chain, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaitway_models.networks.options import PoseEncoder

Groups = list[list[int]]  # For each token, the MHR values that it reads.

BODY: Groups = [
    [*range(3, 27)],  # torso and head
    [*range(27, 37)],  # right arm
    [*range(37, 47)],  # left arm
    [*range(47, 56), *range(123, 127)],  # right leg and foot
    [*range(56, 65), *range(119, 123)],  # left leg and foot
    [*range(127, 133)],  # flexibility
]
HANDS: Groups = [[*range(136, 190)], [*range(190, 244)]]  # left, right
# Limbs and flexibility hang on the torso, and each hand on its arm.
_EDGES = ((0, 1), (0, 2), (0, 3), (0, 4), (0, 5), (2, 6), (1, 7))
_CHANNEL_RATIO, _TOKEN_RATIO = 2, 4


def pose_encoder(kind: PoseEncoder, streams: list[Groups], hidden: int, depth: int, dropout: float) -> nn.Module:
    """A module from B x 389 to B x streams x hidden."""
    if kind == "mlp":
        return FlatMlp(streams, hidden, depth, dropout)
    if kind == "graph":
        return GroupGraph(streams, hidden, depth, dropout)
    if kind == "ungrouped":
        # As many tokens, but the values are dealt to them in turn, so that none is a part of the body.
        streams = [[[*chain(*groups)][token :: len(groups)] for token in range(len(groups))] for groups in streams]
    return Streams(Mixer(groups, hidden, depth, dropout) for groups in streams)


class Streams(nn.ModuleList):
    def forward(self, mhr: Tensor) -> Tensor:
        return torch.stack([stream(mhr) for stream in self], dim=1)


class Tokens(nn.Module):
    """One linear layer for each group: B x 389 to B x groups x hidden."""

    indices: Tensor

    def __init__(self, groups: Groups, hidden: int) -> None:
        super().__init__()
        self.register_buffer("indices", torch.tensor([*chain(*groups)]), persistent=False)
        self.sizes = [len(group) for group in groups]
        self.layers = nn.ModuleList(nn.Linear(size, hidden) for size in self.sizes)

    def forward(self, mhr: Tensor) -> Tensor:
        values = mhr.index_select(1, self.indices).split(self.sizes, dim=1)
        return torch.stack([layer(group) for layer, group in zip(self.layers, values, strict=True)], dim=1)


class AcrossTokens(nn.Linear):
    """From B x in x hidden to B x out x hidden. Transposing would leave rows too short for vector instructions."""

    def forward(self, input: Tensor) -> Tensor:
        return self.weight @ input + self.bias[:, None]


class FeedForward(nn.Module):
    """A residual two-layer network across the channels or, given `tokens`, across the tokens."""

    def __init__(self, hidden: int, dropout: float, tokens: int | None = None) -> None:
        super().__init__()
        layer = nn.Linear if tokens is None else AcrossTokens
        size, ratio = (hidden, _CHANNEL_RATIO) if tokens is None else (tokens, _TOKEN_RATIO)
        self.norm = nn.LayerNorm(hidden)
        self.expand = layer(size, ratio * size)
        self.project = layer(ratio * size, size)
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        expanded = self.dropout(functional.gelu(self.expand(self.norm(tokens))))
        change: Tensor = self.dropout(self.project(expanded))
        return tokens + change


class Readout(nn.Module):
    def __init__(self, features: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(features)
        self.linear = nn.Linear(features, hidden)
        self.dropout = nn.Dropout(dropout)

    def forward(self, features: Tensor) -> Tensor:
        read: Tensor = self.dropout(functional.gelu(self.linear(self.norm(features))))
        return read


class Mixer(nn.Module):
    """One stream of MHRGait: a token for each group and a hub token, mixed, then pooled by attention."""

    def __init__(self, groups: Groups, hidden: int, depth: int, dropout: float) -> None:
        super().__init__()
        count = len(groups) + 1
        self.tokens = Tokens(groups, hidden)
        self.hub = nn.Parameter(torch.zeros(1, 1, hidden))
        self.stream_embedding = nn.Parameter(torch.randn(1, hidden))
        self.token_embedding = nn.Parameter(torch.randn(count, hidden))
        self.token_mixing = nn.ModuleList(FeedForward(hidden, dropout, count) for _ in range(depth))
        self.channel_mixing = nn.ModuleList(FeedForward(hidden, dropout) for _ in range(depth))
        self.pool_norm = nn.LayerNorm(hidden)
        self.pool_score = nn.Linear(hidden, 1)
        self.readout = Readout(2 * hidden, hidden, dropout)

    def forward(self, mhr: Tensor) -> Tensor:
        tokens = torch.cat([self.tokens(mhr), self.hub.expand(mhr.shape[0], -1, -1)], dim=1)
        tokens = tokens + (self.stream_embedding + self.token_embedding)
        for across_tokens, across_channels in zip(self.token_mixing, self.channel_mixing, strict=True):
            tokens = across_channels(across_tokens(tokens))
        groups, hub = tokens[:, :-1], tokens[:, -1]
        attention = self.pool_score(self.pool_norm(groups)).softmax(dim=1)
        feature: Tensor = self.readout(torch.cat([(attention * groups).sum(dim=1), hub], dim=1))
        return feature


class FlatMlp(nn.Module):
    """Residual layers on the flat vector of every stream's values."""

    def __init__(self, streams: list[Groups], hidden: int, depth: int, dropout: float) -> None:
        super().__init__()
        self.tokens = Tokens([[*chain(*chain(*streams))]], hidden)
        self.layers = nn.Sequential(*(FeedForward(hidden, dropout) for _ in range(depth)))
        self.readouts = Streams(Readout(hidden, hidden, dropout) for _ in streams)

    def forward(self, mhr: Tensor) -> Tensor:
        features: Tensor = self.readouts(self.layers(self.tokens(mhr)[:, 0]))
        return features


class GroupGraph(nn.Module):
    """The mixer's token mixing replaced by graph convolution over fixed anatomical edges."""

    adjacency: Tensor

    def __init__(self, streams: list[Groups], hidden: int, depth: int, dropout: float) -> None:
        super().__init__()
        groups = [*chain(*streams)]
        links = torch.eye(len(groups))
        for one, other in _EDGES:
            if other < len(groups):
                links[one, other] = links[other, one] = 1
        scale = links.sum(dim=1).rsqrt()
        self.register_buffer("adjacency", scale[:, None] * links * scale, persistent=False)
        self.spans = [*pairwise(accumulate(map(len, streams), initial=0))]
        self.tokens = Tokens(groups, hidden)
        self.messages = nn.ModuleList(Readout(hidden, hidden, dropout) for _ in range(depth))
        self.channel_mixing = nn.ModuleList(FeedForward(hidden, dropout) for _ in range(depth))
        self.readouts = nn.ModuleList(Readout(hidden, hidden, dropout) for _ in streams)

    def forward(self, mhr: Tensor) -> Tensor:
        tokens = self.tokens(mhr)
        for message, across_channels in zip(self.messages, self.channel_mixing, strict=True):
            tokens = across_channels(tokens + self.adjacency @ message(tokens))
        means = [tokens[:, start:stop].mean(dim=1) for start, stop in self.spans]
        return torch.stack([readout(mean) for readout, mean in zip(self.readouts, means, strict=True)], dim=1)
