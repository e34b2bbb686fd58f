"""Static int8 quantization of ResNet-50, for an x86 CPU.

Activation ranges are calibrated on synthetic images from a fixed seed, so no data set is needed and the features do
not depend on the order of the ads. Each channel's scale is folded into the weights, so the kernels see a scale of 1.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from adfeat.encoders.backends.onednn import IS_X86, SIGNED, UNSIGNED, FusedConvolution, Int8Convolution, has_vnni
from adfeat.encoders.device import Runtime
from adfeat.encoders.frames import ImageNetwork, PixelNormalizer
from adfeat.encoders.networks.resnet import STEM_NAME, ConvLayer, Convolution, ResNet
from adfeat.errors import EncoderError
from adfeat.media.clip import IMAGE_SIZE

_MAX_ACTIVATION = 255
_MAX_WEIGHT_WITH_VNNI = 127
_MAX_WEIGHT_WITHOUT_VNNI = 63  # pairs of products are then summed in 16 bits, which larger weights would overflow
_MIN_PEAK = 1e-6
_MIN_WEIGHT_PEAK = 1e-12
# A channel's range is a weighted geometric mean of its own peak and its layer's: few images may not activate it.
_CHANNEL_PEAK_WEIGHT = 0.4
_MAX_PEAK_RATIO = 50  # of the layer's peak to a channel's

_CALIBRATION_IMAGE_COUNT = 8
_MIN_SHAPE_COUNT = 4  # doubles with each image
_MIN_SHAPE_RADIUS = 3  # pixels
_MIN_RADIUS_DIVISOR = 0.04
_MIN_FONT_SIZE = 8
_TEXT_PROBABILITY = 0.2
_ELLIPSE_PROBABILITY = 0.6


def quantize_resnet(state: Mapping[str, Tensor], normalizer: PixelNormalizer, runtime: Runtime) -> ImageNetwork:
    """Return the int8 network. The stem stays in floating point, because it would cause half of the error."""
    if runtime.on_gpu or not IS_X86:
        raise EncoderError("--precision int8 needs an x86 processor. Use --precision auto.")
    scales, input_means = _calibrate_activations(state, normalizer(_make_calibration_images()), runtime)

    def create_convolution(layer: ConvLayer) -> Convolution:
        output_scales = scales[_get_scale_group(layer.name)]
        if layer.name != STEM_NAME:
            input_scales = scales[_get_scale_group(layer.input_name)]
            return _quantize_layer(layer, input_scales, input_means[layer.name], output_scales)
        weight = layer.parameters.weight / output_scales[:, None, None, None]
        bias = layer.parameters.bias / output_scales
        return FusedConvolution(replace(layer.parameters, weight=weight, bias=bias), runtime)

    network = ResNet(state, create_convolution)

    def encode_images(pixels: Tensor) -> Tensor:
        feature_maps = network.run_stem(pixels).round_().clamp_(max=_MAX_ACTIVATION).byte()
        return network.run_stages(feature_maps).float().mean((2, 3)) * scales["layer4"]

    return encode_images


def _calibrate_activations(
    state: Mapping[str, Tensor], pixels: Tensor, runtime: Runtime
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return the channels' scales by scale group, and the input channels' means by layer name."""
    peaks: dict[str, Tensor] = {}
    input_means: dict[str, Tensor] = {}

    def create_observer(layer: ConvLayer) -> Convolution:
        convolution = FusedConvolution(layer.parameters, replace(runtime, dtype=torch.float32))
        group = _get_scale_group(layer.name)

        def observe_layer(inputs: Tensor, shortcut: Tensor | None = None) -> Tensor:
            input_means[layer.name] = inputs.mean((0, 2, 3))
            outputs = convolution(inputs, shortcut)
            peaks[group] = outputs.abs().amax((0, 2, 3)).clamp(min=peaks.get(group, _MIN_PEAK))
            return outputs

        return observe_layer

    ResNet(state, create_observer)(pixels)
    return {group: _compute_scales(channel_peaks) for group, channel_peaks in peaks.items()}, input_means


def _compute_scales(channel_peaks: Tensor) -> Tensor:
    layer_peak = channel_peaks.max()
    channel_peaks = channel_peaks.clamp(min=layer_peak / _MAX_PEAK_RATIO)
    return channel_peaks**_CHANNEL_PEAK_WEIGHT * layer_peak ** (1 - _CHANNEL_PEAK_WEIGHT) / _MAX_ACTIVATION


def _quantize_layer(layer: ConvLayer, input_scales: Tensor, input_means: Tensor, output_scales: Tensor) -> Convolution:
    max_weight = _MAX_WEIGHT_WITH_VNNI if has_vnni() else _MAX_WEIGHT_WITHOUT_VNNI
    exact_weight = layer.parameters.weight * input_scales[:, None, None] / output_scales[:, None, None, None]
    weight_scales = exact_weight.abs().amax((1, 2, 3)).clamp(min=_MIN_WEIGHT_PEAK) / max_weight
    weight = (exact_weight / weight_scales[:, None, None, None]).round().to(torch.int8)
    rounding_errors = weight * weight_scales[:, None, None, None] - exact_weight
    bias_correction = rounding_errors.sum((2, 3)) @ (input_means / input_scales)
    bias = layer.parameters.bias / output_scales - bias_correction
    adds_downsample_output = layer.name.endswith(".0.conv3")
    parameters = replace(layer.parameters, weight=weight, bias=bias)
    return Int8Convolution(parameters, weight_scales, SIGNED if adds_downsample_output else UNSIGNED)


def _get_scale_group(layer_name: str) -> str:
    """Tensors that are added to one another share their scales: those on one stage's residual path."""
    return layer_name if layer_name.endswith(("conv1", "conv2")) else layer_name.partition(".")[0]


def _make_calibration_images() -> Tensor:
    """Overlapping shapes of all sizes have the statistics of photographs, and text on flat color those of captions."""
    rng = np.random.RandomState(0)  # its stream is the same in every numpy version
    images = []
    for image_index in range(_CALIBRATION_IMAGE_COUNT):
        image = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE), "white" if image_index % 2 else "black")
        draw = ImageDraw.Draw(image)
        for _ in range(_MIN_SHAPE_COUNT * 2**image_index):
            _draw_random_shape(draw, rng)
        images.append(np.asarray(image))
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


def _draw_random_shape(draw: ImageDraw.ImageDraw, rng: np.random.RandomState) -> None:
    x, y = rng.randint(IMAGE_SIZE, size=2).tolist()
    color = tuple(rng.randint(256, size=3).tolist())
    x_radius, y_radius = (_MIN_SHAPE_RADIUS / rng.uniform(_MIN_RADIUS_DIVISOR, 1, 2)).tolist()
    if rng.rand() < _TEXT_PROBABILITY:
        draw.text((x - x_radius, y), "New 50% off", color, font_size=_MIN_FONT_SIZE + y_radius)
    else:
        draw_shape = draw.ellipse if rng.rand() < _ELLIPSE_PROBABILITY else draw.rectangle
        draw_shape((x - x_radius, y - y_radius, x + x_radius, y + y_radius), color)
