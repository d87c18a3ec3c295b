"""An encoder of your own. It describes each patch by its colour and its edges.

python examples/own_encoder.py DATA OUT
"""

import sys

import torch
from torch import Tensor
from torch.nn import functional as F

import gengoal


class Edges(gengoal.PatchEncoder):
    name, width = "edges", 36

    def features(self, images: Tensor) -> Tensor:
        edges = (4 * slope.abs() for slope in torch.gradient(images, dim=(2, 3)))
        quarters = F.avg_pool2d(6 * torch.cat([images, *edges], dim=1), 7)  # A patch has 14 pixels a side.
        return F.pixel_unshuffle(quarters, 2).permute(0, 2, 3, 1)


def main(data: str, out: str) -> None:
    gengoal.train(data, out, encoder="edges", minutes=5, progress=True)
    print(gengoal.read_report(out))


if __name__ == "__main__":
    main(*sys.argv[1:])
