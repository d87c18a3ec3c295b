"""The patch encoder for marks on a surface, such as dirt, which need neither objects nor a download."""

from einops import rearrange, reduce
from torch import Tensor
from torch.nn import functional as F

from gengoal.encoders.patches import PATCH, PatchEncoder

_SIDE = 4
"""The pixels along a patch that are kept."""


class PixelEncoder(PatchEncoder):
    name, width = "pixels", 3 * _SIDE**2
    compact = True

    def features(self, images: Tensor) -> Tensor:
        small = F.adaptive_avg_pool2d(images, (images.shape[2] // PATCH * _SIDE, images.shape[3] // PATCH * _SIDE))
        return rearrange(6 * small, "b c (h i) (w j) -> b h w (c i j)", i=_SIDE, j=_SIDE)

    def summarise(self, features: Tensor) -> Tensor:
        """A thumbnail, since the mean colour alone would tell few scenes apart."""
        return F.adaptive_avg_pool2d(reduce(features, "b h w (c p) -> b c h w", "mean", c=3), _SIDE).flatten(1)
