"""Supervised contrastive loss (Khosla et al. 2020). It needs no classifier, so it suits very many people."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class ContrastiveLoss(nn.Module):
    """Each pair of one person's walks against all other people's, by cosine: for each part, and for their mean."""

    def __init__(self, parts: int, width: int, classes: int, temperature: float = 0.1, skip_parts: int = 0) -> None:
        super().__init__()
        self.temperature = temperature
        self.skip_parts = skip_parts  # Leading parts that gradients do not train.

    def forward(self, descriptors: Tensor, labels: Tensor) -> Tensor:
        same = labels[:, None] == labels
        positive = same & ~torch.eye(len(same), dtype=torch.bool, device=same.device)
        parts = functional.normalize(descriptors[:, self.skip_parts :], dim=-1).transpose(0, 1)
        cosines = parts @ parts.mT  # parts x N x N
        scores = torch.cat([cosines, cosines.mean(dim=0, keepdim=True)]) / self.temperature
        others = scores.masked_fill(same, -torch.inf).logsumexp(dim=2, keepdim=True)
        losses = (functional.softplus(others - scores) * positive).sum(dim=(1, 2)) / positive.sum().clamp(min=1)
        return losses[:-1].mean() + losses[-1]
