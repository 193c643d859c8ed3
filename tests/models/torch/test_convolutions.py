import pytest
import torch
from torch import nn

from datablame.models.torch.layers import convolutions

SETTINGS = [
    {"kernel_size": 3},
    {"kernel_size": 3, "padding": 1, "bias": False},
    {"kernel_size": (2, 4), "padding": "same"},
    {"kernel_size": 3, "stride": (2, 3), "padding": (0, 2)},
    {"kernel_size": (3, 2), "dilation": (2, 3), "stride": 2},
]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("order", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("row_count", [1, 5])
@pytest.mark.parametrize("settings", SETTINGS)
def test_groups_and_patches_both_give_each_rows_gradient(settings, row_count, order):
    torch.manual_seed(0)
    layer = nn.Conv2d(9, 6, **settings)
    pictures = torch.randn(row_count, 9, 11, 14).contiguous(memory_format=order)
    slopes = torch.randn_like(layer(pictures))

    def by_autograd(picture, slope):
        gradients = torch.autograd.grad(layer(picture[None]), list(layer.parameters()), slope[None])
        return torch.cat([gradient.reshape(6, -1) for gradient in gradients], 1)

    expected = torch.stack(list(map(by_autograd, pictures, slopes)))
    from_patches = slopes.flatten(2) @ convolutions.patches(layer, pictures)
    torch.testing.assert_close(convolutions.row_gradients(layer, pictures, slopes), expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(from_patches, expected, atol=1e-4, rtol=1e-4)
