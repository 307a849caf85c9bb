"""DeepGaitV2-P3D (Fan et al., 2023): silhouettes alone."""

from pydantic import PositiveInt
from torch import Tensor

from gaitway_models.descriptor import Distance, Metric
from gaitway_models.networks.base import GaitNetwork
from gaitway_models.networks.layers import PartLinear, initialise, strip_features
from gaitway_models.networks.options import SilhouetteSize, Stages, Strips
from gaitway_models.networks.resnet import PseudoResNet
from gaitway_models.preprocessing import InputSpec


class DeepGaitV2(GaitNetwork):
    poolings = ("max",)

    def __init__(
        self,
        *,
        channels: Stages = (64, 128, 256, 512),
        blocks: Stages = (1, 1, 1, 1),
        strips: Strips = 16,
        width: PositiveInt = 256,
        silhouette_size: SilhouetteSize = 64,
        metric: Metric = "euclidean",
        pose_source: str | None = None,
        fps: float | None = None,
        mirror: bool = False,
    ) -> None:
        super().__init__()
        self.inputs = InputSpec(
            modalities=("silhouettes",),
            silhouette_size=silhouette_size,
            fps=fps,
            mirror=mirror,
            pose_source=pose_source,
        )
        self.distance = Distance.equal(metric, strips)
        self.part_groups = ("silhouette",) * strips
        self.width = width
        self.backbone = PseudoResNet(channels, blocks)
        self.context = self.backbone.context
        self.parts = PartLinear(strips, channels[-1], width)
        initialise(self)

    def frame_features(self, inputs: dict[str, Tensor], mask: Tensor | None) -> tuple[Tensor, ...]:
        return (self.backbone(inputs["silhouettes"], mask),)

    def head(self, pooled: tuple[Tensor, ...]) -> Tensor:
        descriptors: Tensor = self.parts(strip_features(pooled[0], (len(self.part_groups),)))
        return descriptors
