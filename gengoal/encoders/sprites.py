"""A layered decoder: a background, and for each class an RGBA sprite that depends on the object's pose."""

import numpy as np
import torch
from einops import einsum, rearrange
from torch import Tensor, nn
from torch.nn import functional

from gengoal.configs import ObjectModelConfig
from gengoal.encoders.background import sample_images
from gengoal.encoders.table_view import TableView
from gengoal.latent import is_located
from gengoal.networks import Perceptron

ALPHA_SCALE = 8.0


def prepare_sprite_inputs(states: np.ndarray, view: TableView) -> dict[str, Tensor]:
    """The arguments of `SpriteDecoder.render_points` that describe `states`, of shape (batch, slots, 4)."""
    poses = np.nan_to_num(states)
    position_codes = 4 * poses[..., :2] / view.size - 2
    codes = np.concatenate([position_codes, np.cos(2 * poses[..., 3:]), np.sin(2 * poses[..., 3:])], axis=-1)
    codes = np.concatenate([codes, np.cos(poses[..., 3:]), np.sin(poses[..., 3:])], axis=-1)
    arrays = {"anchors": view.project_poses(poses), "yaws": poses[..., 3], "codes": codes, "mask": is_located(states)}
    return {name: torch.from_numpy(array).float() for name, array in arrays.items()}


class SpriteDecoder(nn.Module):
    slot_classes: Tensor
    draw_order: Tensor
    """The slots, from the bottom layer up."""
    radii: Tensor
    """For each class, half the side of its sprite in cells."""

    def __init__(self, config: ObjectModelConfig, image_size: tuple[int, int]) -> None:
        super().__init__()
        side, class_count = config.sprite_side, config.class_count
        self.register_buffer("slot_classes", torch.tensor(config.slot_classes), persistent=False)
        self.register_buffer("draw_order", torch.arange(len(config.slot_classes)))
        self.background = nn.Parameter(torch.zeros(3, *image_size[::-1]))
        self.register_buffer("radii", torch.full((class_count,), side / 2))
        self.mean = nn.Parameter(torch.zeros(class_count, 4, side, side))
        self.basis = nn.Parameter(0.003 * torch.randn(class_count, config.sprite_rank, 4, side, side))
        self.coefficients = nn.ModuleList(Perceptron(6, 32, 2, config.sprite_rank) for _ in range(class_count))

    def render_points(
        self, image_points: Tensor, view_points: Tensor, anchors: Tensor, yaws: Tensor, codes: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Colours (batch, 3, rows, columns), and each object's opacity (batch, slots, rows, columns).

        `image_points` and `view_points`, of shape (batch, rows, columns, 2), are the same points in both coordinates.
        """
        colors = sample_images(self.background.expand(len(anchors), -1, -1, -1), image_points)
        alphas = {}
        for slot in self.draw_order.tolist():
            class_index = int(self.slot_classes[slot])
            coefficients = self.coefficients[class_index](codes[:, slot])
            sprites = self.mean[class_index] + einsum(coefficients, self.basis[class_index], "b k, k c h w -> b c h w")
            sprites = torch.cat([sprites[:, :3], (ALPHA_SCALE * sprites[:, 3:]).sigmoid()], dim=1)
            cosine, sine = yaws[:, slot].cos(), yaws[:, slot].sin()
            rotations = rearrange([cosine, -sine, sine, cosine], "(r c) b -> b 1 r c", r=2)
            grid = (view_points - anchors[:, slot, None, None]) @ rotations / self.radii[class_index]
            layer = functional.grid_sample(sprites, grid, align_corners=False)
            alphas[slot] = layer[:, 3:] * mask[:, slot, None, None, None]
            colors = torch.lerp(colors, layer[:, :3], alphas[slot])
        return colors, torch.cat([alphas[slot] for slot in range(len(alphas))], dim=1)

    @torch.inference_mode()
    def decode_states(self, states: np.ndarray, view: TableView, image_points: Tensor) -> tuple[Tensor, Tensor]:
        """`render_points` for `states` (batch, slots, 4), at `image_points` (rows, columns, 2), on the CPU."""
        points = image_points.expand(len(states), -1, -1, -1)
        inputs = {"image_points": points, "view_points": view.to_view_coordinates(points)}
        inputs |= prepare_sprite_inputs(states, view)
        colors, alphas = self.render_points(**{name: each.to(self.mean.device) for name, each in inputs.items()})
        return colors.cpu(), alphas.cpu()
