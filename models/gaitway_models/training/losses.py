"""The papers' two losses, and their weighted sum with the user's own. Descriptors are N x parts x width."""

import pkgutil

import torch
from torch import Tensor, nn
from torch.nn import functional

from gaitway_models.errors import GaitwayError
from gaitway_models.training.recipe import CrossEntropy, CustomLoss, Losses, Triplet


class TripletLoss(nn.Module):
    """Batch-all triplet loss for each part (Hermans et al. 2017), where everyone has `per_person` sequences."""

    def __init__(self, settings: Triplet, per_person: int) -> None:
        super().__init__()
        self.settings = settings
        self.per_person = per_person

    def forward(self, descriptors: Tensor, labels: Tensor) -> Tensor:
        return self.by_part(descriptors, labels).mean()

    def by_part(self, descriptors: Tensor, labels: Tensor) -> Tensor:
        if self.settings.normalise:
            descriptors = functional.normalize(descriptors, dim=-1)
        distances = _distances(descriptors.transpose(0, 1))  # parts x N x N
        same = labels[:, None] == labels
        positives = same.float().topk(self.per_person).indices  # N x K. Indexing by a mask would wait for the GPU.
        reach = distances.gather(2, positives.expand(len(distances), -1, -1)) + self.settings.margin  # parts x N x K
        # The hinge terms that are not zero sum to  sum(reach * its violations) - sum(distance * its violations),
        # so only the counts need the parts x N x K x N comparison, and no gradient passes through that.
        with torch.no_grad():
            violated = reach[..., None] > distances.masked_fill(same, torch.inf)[:, :, None]
            by_positive, by_negative = violated.sum(3, dtype=torch.float32), violated.sum(2, dtype=torch.float32)
        total = (reach * by_positive).sum((1, 2)) - (distances * by_negative).sum((1, 2))
        return total / by_positive.sum((1, 2)).clamp(min=1)


def _distances(points: Tensor) -> Tensor:
    points = points - points.detach().mean(dim=1, keepdim=True)  # Smaller norms cancel with less rounding below.
    products = points @ points.mT
    norms = products.diagonal(dim1=1, dim2=2)
    squares = norms[:, :, None] + norms[:, None] - 2 * products
    return squares.clamp(min=1e-12).sqrt()  # The clamp gives a gradient of zero at zero distance.


class CrossEntropyLoss(nn.Module):
    """BNNecks (Luo et al. 2019): batch norm, then for each part a cosine classifier. It is not served."""

    def __init__(self, settings: CrossEntropy, parts: int, width: int, classes: int) -> None:
        super().__init__()
        self.settings = settings
        self.norm = nn.BatchNorm1d(parts * width)
        nn.init.normal_(self.norm.weight, 1, 0.02)
        self.classes = nn.Parameter(nn.init.xavier_uniform_(torch.empty(parts, width, classes)))

    def forward(self, descriptors: Tensor, labels: Tensor) -> Tensor:
        features = functional.normalize(self.norm(descriptors.flatten(1)).view_as(descriptors), dim=-1)
        # Dividing the products, not the weights, by the weights' lengths spares a copy of the largest tensor.
        lengths = self.classes.norm(dim=1, keepdim=True).clamp(min=1e-12)
        return self.from_cosines(features.transpose(0, 1) @ self.classes / lengths, labels)

    def from_cosines(self, cosines: Tensor, labels: Tensor) -> Tensor:
        """Cosines are parts x N x classes."""
        logits = cosines.flatten(0, 1) * self.settings.scale
        return functional.cross_entropy(logits, labels.repeat(len(cosines)), label_smoothing=self.settings.smoothing)


class Objective(nn.Module):
    """The recipe's losses, in float32. One with a weight of 0 is not built."""

    def __init__(self, losses: Losses, parts: int, width: int, classes: int, per_person: int) -> None:
        super().__init__()
        self.weights = {"triplet": losses.triplet.weight, "cross_entropy": losses.cross_entropy.weight}
        self.weights |= {name: custom.weight for name, custom in losses.custom.items()}
        self.terms = nn.ModuleDict()
        if losses.triplet.weight:
            self.terms["triplet"] = TripletLoss(losses.triplet, per_person)
        if losses.cross_entropy.weight:
            self.terms["cross_entropy"] = CrossEntropyLoss(losses.cross_entropy, parts, width, classes)
        for name, custom in losses.custom.items():
            if custom.weight:
                self.terms[name] = _build_custom(custom, parts, width, classes)

    def forward(self, descriptors: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Each loss by its name, and their weighted sum as `total`."""
        values = {name: term(descriptors.float(), labels) for name, term in self.terms.items()}
        return {"total": sum(self.weights[name] * value for name, value in values.items()), **values}


def _build_custom(custom: CustomLoss, parts: int, width: int, classes: int) -> nn.Module:
    try:
        loss = pkgutil.resolve_name(custom.name)(parts=parts, width=width, classes=classes, **custom.options)
    except (ImportError, AttributeError, TypeError) as error:
        raise GaitwayError("bad_recipe", f"The loss {custom.name} cannot be built: {error}.") from error
    if not isinstance(loss, nn.Module):
        raise GaitwayError("bad_recipe", f"The loss {custom.name} must be a torch.nn.Module.")
    return loss
