"""ResNet-50 for inference. Each convolution is fused with its batch norm, residual addition and ReLU."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.fusion import fuse_conv_bn_weights

from adfeat.encoders.backends.onednn import ConvParameters, FusedConvolution
from adfeat.encoders.device import Runtime
from adfeat.encoders.frames import ImageNetwork

STEM_NAME = "conv1"
_BLOCK_COUNTS = (3, 4, 6, 3)  # by stage
_BATCH_NORM_EPSILON = 1e-5


class Convolution(Protocol):
    def __call__(self, inputs: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """Return the activation of conv(inputs) + shortcut. It may overwrite `shortcut`."""


class ConvLayer(NamedTuple):
    name: str  # as in torchvision and timm
    input_name: str  # the layer that produces its input; "" for the stem
    parameters: ConvParameters


class _Bottleneck(NamedTuple):
    conv1: Convolution
    conv2: Convolution
    conv3: Convolution
    downsample: Convolution | None


def fuse_conv_batch_norm(state: Mapping[str, Tensor], conv_name: str, norm_name: str) -> tuple[Tensor, Tensor]:
    """Return the float32 weight and bias of a convolution that also applies the batch norm after it."""
    weight, bias = fuse_conv_bn_weights(
        conv_w=state[f"{conv_name}.weight"].float(),
        conv_b=None,
        bn_rm=state[f"{norm_name}.running_mean"].float(),
        bn_rv=state[f"{norm_name}.running_var"].float(),
        bn_eps=_BATCH_NORM_EPSILON,
        bn_w=state[f"{norm_name}.weight"].float(),
        bn_b=state[f"{norm_name}.bias"].float(),
    )
    return weight.detach(), bias.detach()


class ResNet:
    """Maps (batch, 3, 224, 224) to the last feature map. `create_convolution` implements each layer."""

    def __init__(self, state: Mapping[str, Tensor], create_convolution: Callable[[ConvLayer], Convolution]) -> None:
        def build_layer(name: str, norm_name: str, input_name: str, stride: int, has_relu: bool = True) -> Convolution:
            weight, bias = fuse_conv_batch_norm(state, name, norm_name)
            return create_convolution(ConvLayer(name, input_name, ConvParameters(weight, bias, stride, has_relu)))

        self._stem = build_layer(STEM_NAME, "bn1", "", stride=2)
        self._blocks = []
        input_name = STEM_NAME
        for stage, block_count in enumerate(_BLOCK_COUNTS, 1):
            for block_index in range(block_count):
                prefix = f"layer{stage}.{block_index}"
                stride = 2 if stage > 1 and block_index == 0 else 1
                conv1 = build_layer(f"{prefix}.conv1", f"{prefix}.bn1", input_name, stride=1)
                conv2 = build_layer(f"{prefix}.conv2", f"{prefix}.bn2", f"{prefix}.conv1", stride)
                conv3 = build_layer(f"{prefix}.conv3", f"{prefix}.bn3", f"{prefix}.conv2", stride=1)
                downsample = None
                if block_index == 0:
                    downsample = build_layer(
                        f"{prefix}.downsample.0", f"{prefix}.downsample.1", input_name, stride, has_relu=False
                    )
                self._blocks.append(_Bottleneck(conv1, conv2, conv3, downsample))
                input_name = f"{prefix}.conv3"

    def __call__(self, pixels: Tensor) -> Tensor:
        return self.run_stages(self.run_stem(pixels))

    def run_stem(self, pixels: Tensor) -> Tensor:
        return _apply_max_pool(self._stem(pixels))

    def run_stages(self, feature_maps: Tensor) -> Tensor:
        for block in self._blocks:
            hidden = block.conv2(block.conv1(feature_maps))
            shortcut = block.downsample(feature_maps) if block.downsample else feature_maps
            feature_maps = block.conv3(hidden, shortcut)
        return feature_maps


def build_float_resnet(state: Mapping[str, Tensor], runtime: Runtime) -> ImageNetwork:
    network = ResNet(state, lambda layer: FusedConvolution(layer.parameters, runtime))
    return lambda pixels: network(pixels).mean((2, 3), dtype=torch.float32)


def _apply_max_pool(feature_maps: Tensor) -> Tensor:
    """Pool 3x3 windows with stride 2. On a CPU, max_pool2d also computes the indices, which is slow."""
    if feature_maps.is_cuda:
        return F.max_pool2d(feature_maps, kernel_size=3, stride=2, padding=1)
    rows = torch.maximum(feature_maps[:, :, 0::2], feature_maps[:, :, 1::2])
    torch.maximum(rows[:, :, 1:], feature_maps[:, :, 1:-1:2], out=rows[:, :, 1:])
    pooled = torch.maximum(rows[..., 0::2], rows[..., 1::2])
    torch.maximum(pooled[..., 1:], rows[..., 1:-1:2], out=pooled[..., 1:])
    return pooled
