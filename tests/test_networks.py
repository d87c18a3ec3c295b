import torch
from torch import nn

from gengoal.networks import ConvBlock


def test_a_folded_block_gives_what_its_layers_do_after_training_and_after_loading():
    torch.manual_seed(0)
    block, images = ConvBlock(3, 8, 3, 2, 2), torch.rand(4, 3, 16, 16)

    @torch.no_grad()
    def check():
        assert torch.allclose(block(images), nn.Sequential(*block)(images), atol=1e-5)

    block.eval()
    check()
    block.train()(3 * images).square().mean().backward()
    torch.optim.SGD(block.parameters(), 1.0).step()
    block.eval()
    check()
    nn.Sequential(block).load_state_dict(nn.Sequential(ConvBlock(3, 8, 3, 2, 2)).state_dict())
    check()
