"""The models of the speed suite."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class SuiteModel:
    name: str
    title: str
    # A key of suite_networks.OWN_NETWORKS, or a torchvision model's name.
    architecture: str
    shape: tuple[int, ...]
    # For an int8 model, the name of the float one that it is made from.
    quantized_from: str | None = None
    # Exported by torch.export instead of by tracing.
    dynamo: bool = False


# The exporters write these in different ways, so each comes from both.
_EXPORTED_TWICE = [
    SuiteModel("swin-t", "Swin-T", "swin_t", (1, 3, 224, 224)),
    SuiteModel("efficientnet-b0", "EfficientNet-B0", "efficientnet_b0", (1, 3, 224, 224)),
    SuiteModel("unet3d", "3D U-Net, 96³", "unet3d", (1, 1, 96, 96, 96)),
    SuiteModel("lstm", "LSTM, 200 steps", "lstm", (1, 200, 256)),
    SuiteModel("gru", "GRU, 200 steps", "gru", (1, 200, 256)),
]
_MODELS = [
    SuiteModel("resnet50", "ResNet-50", "resnet50", (1, 3, 224, 224)),
    SuiteModel("resnet50-b32", "ResNet-50, batch 32", "resnet50", (32, 3, 224, 224)),
    SuiteModel("mobilenetv2", "MobileNetV2", "mobilenet_v2", (1, 3, 224, 224)),
    SuiteModel("r3d18", "R3D-18", "r3d_18", (1, 3, 16, 112, 112)),
    SuiteModel("bert-base", "BERT-base, 128 tokens", "bert", (1, 128)),
    SuiteModel("vit-b16", "ViT-B/16, batch 8", "vit_b_16", (8, 3, 224, 224)),
    SuiteModel(
        "resnet50-b32-int8",
        "ResNet-50 int8, batch 32",
        "resnet50",
        (32, 3, 224, 224),
        quantized_from="resnet50-b32",
    ),
    *_EXPORTED_TWICE,
    *(
        replace(model, name=f"{model.name}-dynamo", title=f"{model.title} (dynamo)", dynamo=True)
        for model in _EXPORTED_TWICE
    ),
]
SUITE = {model.name: model for model in _MODELS}
