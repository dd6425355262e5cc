"""PyTorch's own layers and torchvision's models, scripted."""

import pytest
import torch
import torchvision.models as vision
from oracle import Case, as_tests, check
from torch import nn

from bench.networks import enliven_batch_norms

torch.manual_seed(0)
SEQUENCE, SHORT, LONG = torch.randn(5, 2, 8), torch.randn(1, 3, 8), torch.randn(9, 1, 8)
ENCODER_LAYER = nn.TransformerEncoderLayer(8, 2, 20, batch_first=True)
LAYERS = {
    "lstm": nn.LSTM(8, 6, num_layers=2, bidirectional=True),
    "gru": nn.GRU(8, 6, batch_first=True),
    "encoder": nn.TransformerEncoder(ENCODER_LAYER, 2),
}


class Calls(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)


test_layer = as_tests(
    {f"traced_{name}": Case(Calls(layer), SEQUENCE) for name, layer in LAYERS.items()}
    | {
        f"scripted_{name}": Case(
            Calls(layer), SEQUENCE, script=True, shapes=["a,b,8"], also=[(SHORT,), (LONG,)]
        )
        for name, layer in LAYERS.items()
    }
)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_scripted_encoder_with_a_padding_mask():
    class Padded(Calls):
        def forward(self, x, padding):
            return self.layer(x, src_key_padding_mask=padding)

    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    check(Padded(LAYERS["encoder"]), torch.randn(2, 5, 8), padding, script=True)


def test_scripted_recurrent_layer_on_its_own():
    check(LAYERS["lstm"], SEQUENCE, script=True)


@pytest.mark.parametrize(
    "name",
    [
        "resnet18",
        pytest.param("efficientnet_b0", marks=pytest.mark.exhaustive),
        pytest.param("swin_t", marks=pytest.mark.exhaustive),
        pytest.param("deeplabv3_mobilenet_v3_large", marks=pytest.mark.exhaustive),
    ],
)
def test_torchvision(name):
    options = {"weights_backbone": None} if name.startswith("deeplab") else {}
    model = vision.get_model(name, **options)
    enliven_batch_norms(model, torch.randn(4, 3, 72, 96))
    check(model, torch.randn(1, 3, 72, 96), script=True, tolerance=1e-3)
