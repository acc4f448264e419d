"""The speed suite's networks in PyTorch, with seeded weights that keep activations near 1.

Default initial weights check little: outputs fade to nothing, and biases and ViT's head are zero.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torchvision
from model_folder import Feeds
from suite import SuiteModel
from torch import nn

BERT_VOCABULARY = 30522
# Random residual branches at full strength amplify rounding noise, which trained ones do not.
RESIDUAL_GAIN = 0.3
BATCH_NORMS = (nn.BatchNorm2d, nn.BatchNorm3d)


class BertEncoder(nn.Module):  # type: ignore[misc, unused-ignore]
    """BERT-base with positional arguments and one tensor as its result."""

    def __init__(self) -> None:
        import transformers

        super().__init__()
        self.bert = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)

    def forward(self, input_ids: Any, attention_mask: Any = None) -> Any:
        if attention_mask is None:
            # Transformers would make a mask of ones while a CUDA graph is being captured.
            return self.bert.encoder(self.bert.embeddings(input_ids=input_ids)).last_hidden_state
        return self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


class Recurrent(nn.Module):  # type: ignore[misc, unused-ignore]
    """Two layers in both directions, from 256 features to 512 units."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.layers = layer(256, 512, num_layers=2, bidirectional=True, batch_first=True)

    def forward(self, steps: Any) -> Any:
        return self.layers(steps)[0]


class UNet3d(nn.Module):  # type: ignore[misc, unused-ignore]
    """One channel to two classes, through four widths with instance normalisation."""

    def __init__(self) -> None:
        super().__init__()
        widths = (32, 64, 128, 256)
        self.down = nn.ModuleList(self._block(*pair) for pair in pairwise((1, *widths)))
        rising = list(pairwise(reversed(widths)))
        self.widen = nn.ModuleList(nn.ConvTranspose3d(a, b, 2, stride=2) for a, b in rising)
        self.up = nn.ModuleList(self._block(*pair) for pair in rising)
        self.head = nn.Conv3d(widths[0], 2, 1)

    @staticmethod
    def _block(inputs: int, outputs: int) -> Any:
        layers = []
        for channels in (inputs, outputs):
            layers += [
                nn.Conv3d(channels, outputs, 3, padding=1),
                nn.InstanceNorm3d(outputs, affine=True),
                nn.LeakyReLU(),
            ]
        return nn.Sequential(*layers)

    def forward(self, x: Any) -> Any:
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = nn.functional.max_pool3d(skips[-1], 2)
        x = self.down[-1](x)
        for widen, block in zip(self.widen, self.up, strict=True):
            x = block(torch.cat([skips.pop(), widen(x)], 1))
        return self.head(x)


OWN_NETWORKS: dict[str, Callable[[], Any]] = {
    "bert": BertEncoder,
    "lstm": partial(Recurrent, nn.LSTM),
    "gru": partial(Recurrent, nn.GRU),
    "unet3d": UNet3d,
}


def make_feeds(model: SuiteModel) -> Feeds:
    random = np.random.default_rng(0)
    if model.architecture == "bert":
        return {
            "input_ids": random.integers(BERT_VOCABULARY, size=model.shape, dtype=np.int64),
            "attention_mask": np.ones(model.shape, dtype=np.int64),
        }
    return {"input": random.standard_normal(model.shape, dtype=np.float32)}


def make_network(model: SuiteModel) -> Any:
    torch.manual_seed(0)
    if model.architecture in OWN_NETWORKS:
        network = OWN_NETWORKS[model.architecture]()
    else:
        network = torchvision.models.get_model(model.architecture, weights=None)
    with torch.no_grad():
        _randomize_affine_terms(network)
        for module in network.modules():
            if (norm := _residual_norm(module)) is not None:
                norm.weight.mul_(RESIDUAL_GAIN)
        if model.architecture == "vit_b_16":
            network.heads.head.weight.normal_(std=network.hidden_dim**-0.5)
        _calibrate_batch_norms(network, (2, *model.shape[1:]))
    return network.eval()


def _randomize_affine_terms(network: Any) -> None:
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(std=0.1)
    for module in network.modules():
        if isinstance(module, (*BATCH_NORMS, nn.LayerNorm, nn.InstanceNorm3d)):
            module.weight.uniform_(0.7, 1.3)


def _residual_norm(block: Any) -> Any:
    """The batch norm that ends the block's residual branch, or None."""
    models = torchvision.models
    if isinstance(block, models.resnet.Bottleneck):
        return block.bn3
    if isinstance(block, models.video.resnet.BasicBlock):
        return block.conv2[-1]
    if isinstance(block, models.mobilenetv2.InvertedResidual) and block.use_res_connect:
        return block.conv[-1]
    if isinstance(block, models.efficientnet.MBConv) and block.use_res_connect:
        return block.block[-1][1]
    return None


def _calibrate_batch_norms(network: Any, shape: tuple[int, ...]) -> None:
    norms = [module for module in network.modules() if isinstance(module, BATCH_NORMS)]
    if not norms:
        return
    for norm in norms:
        norm.momentum = 1.0
    network.train()(torch.randn(shape))
