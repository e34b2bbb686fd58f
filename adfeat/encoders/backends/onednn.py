"""Layers that call the fused oneDNN kernels that torch.compile would emit, without its compilation time.

These operators are private, so a torch release may remove or change them. Each group is tried once on a small input,
and if that fails its layer computes the same result with public operators.
"""

import platform
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from adfeat.encoders.device import Runtime

IS_X86 = platform.machine() == "x86_64"
_PACKING_BATCH_SIZE = 256  # the number of rows that a linear layer's weight layout is optimized for
_MIN_MATMUL_ROWS = 32  # below this, oneDNN's overhead exceeds its gain
_MAX_UINT8 = 255
_PRIVATE_API_ERRORS = (AttributeError, RuntimeError, TypeError)  # it is missing, or its signature has changed
_CPU = Runtime(torch.device("cpu"), torch.float32)


def is_bf16_supported() -> bool:
    """Return whether oneDNN has bf16 kernels for this CPU. Otherwise torch emulates bf16 at a tenth of fp32's speed."""
    if not torch.backends.mkldnn.is_available():
        return False
    try:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()
    except _PRIVATE_API_ERRORS:
        return torch.backends.cpu.get_cpu_capability() == "AVX512"


def has_vnni() -> bool:
    """Return whether int8 products accumulate in 32 bits. False is the safe answer."""
    return _query_cpu_feature("_is_vnni_supported")


def is_eager_attention_faster(runtime: Runtime) -> bool:
    """Without AMX, torch's fused attention has no bf16 kernel for x86, and plain products are twice as fast."""
    if runtime.on_gpu or not IS_X86 or runtime.dtype != torch.bfloat16:
        return False
    return not _query_cpu_feature("_is_amx_tile_supported")


def _query_cpu_feature(function_name: str) -> bool:
    try:
        return getattr(torch.cpu, function_name)()
    except _PRIVATE_API_ERRORS:
        return False


def matmul_transposed(left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right.T` in float32. On AMD processors, oneDNN is twice as fast as the MKL that torch calls."""
    if left.is_cuda or len(left) < _MIN_MATMUL_ROWS or not is_kernel_available(_try_linear):
        return left @ right.T
    return torch.ops.mkldnn._linear_pointwise(left.contiguous(), right.contiguous(), None, "none", [], "")


class PackedLinear(nn.Module):
    """A linear layer and an optional GELU, for inference. nn.Linear reorders its weights for oneDNN at every call."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, runtime: Runtime, gelu_approximation: str | None = None
    ) -> None:
        """`gelu_approximation` is "none" or "tanh" to apply GELU, or None for no activation."""
        super().__init__()
        self._weight = weight.detach().to(runtime.device, runtime.dtype)
        self._bias = None if bias is None else bias.detach().to(runtime.device, runtime.dtype)
        self._gelu_approximation = gelu_approximation
        self.is_fused = not runtime.on_gpu and is_kernel_available(_try_linear)
        if self.is_fused:
            self._weight = _pack_linear_weight(self._weight)

    def forward(self, inputs: Tensor) -> Tensor:
        if self.is_fused:
            return _run_linear(inputs, self._weight, self._bias, self._gelu_approximation)
        outputs = F.linear(inputs, self._weight, self._bias)
        return F.gelu(outputs, approximate=self._gelu_approximation) if self._gelu_approximation else outputs


def _pack_linear_weight(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight, _PACKING_BATCH_SIZE)


def _run_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None, gelu_approximation: str | None) -> Tensor:
    activation = "gelu" if gelu_approximation else "none"
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, activation, [], gelu_approximation or "")


@dataclass(frozen=True)
class ConvParameters:
    """A square convolution that is padded to keep its input's size, apart from the stride."""

    weight: Tensor
    bias: Tensor
    stride: int
    has_relu: bool

    @property
    def padding(self) -> int:
        return self.weight.shape[-1] // 2


def _get_activation(has_relu: bool) -> tuple[str, list[float], str]:
    """Return the name, scalar arguments and algorithm of a kernel's activation."""
    return "relu" if has_relu else "none", [], ""


class FusedConvolution:
    """Computes relu(conv(inputs) + shortcut) in floating point. It may overwrite `shortcut`."""

    def __init__(self, parameters: ConvParameters, runtime: Runtime) -> None:
        self._weight = parameters.weight.to(runtime.device, runtime.dtype, memory_format=torch.channels_last)
        self._bias = parameters.bias.to(runtime.device, runtime.dtype)
        self._stride = [parameters.stride] * 2
        self._padding = [parameters.padding] * 2
        self._has_relu = parameters.has_relu
        self._on_gpu = runtime.on_gpu
        self._packed_weight: Tensor | None = None

    def __call__(self, inputs: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if not self._on_gpu and is_kernel_available(_try_convolution):
            return self.run_kernel(inputs, shortcut)
        outputs = F.conv2d(inputs, self._weight, self._bias, self._stride, self._padding)
        if shortcut is not None:
            outputs.add_(shortcut)
        return outputs.relu_() if self._has_relu else outputs

    def run_kernel(self, inputs: Tensor, shortcut: Tensor | None) -> Tensor:
        operators = torch.ops.mkldnn
        geometry = (self._padding, self._stride, [1, 1], 1)  # the last two are dilation and groups
        if self._packed_weight is None:  # the best layout depends on the input's shape
            self._packed_weight = operators._reorder_convolution_weight(self._weight, *geometry, list(inputs.shape))
        operands = (inputs, self._packed_weight, self._bias, *geometry)
        activation = _get_activation(self._has_relu)
        if shortcut is None:
            return operators._convolution_pointwise(*operands, *activation)
        return operators._convolution_pointwise_.binary(shortcut, *operands, "add", 1.0, *activation)


class Quantization(NamedTuple):
    """A uint8 value q represents (q - zero_point) * scale."""

    scale: float
    zero_point: int


UNSIGNED = Quantization(1.0, 0)
SIGNED = Quantization(2.0, 128)


class Int8Convolution:
    """Computes relu(conv(inputs) + shortcut) on uint8 tensors. It may overwrite `shortcut`.

    The inputs are UNSIGNED. The outputs are UNSIGNED after a ReLU, and otherwise SIGNED.
    """

    def __init__(self, parameters: ConvParameters, weight_scales: Tensor, shortcut_quantization: Quantization) -> None:
        """`parameters.weight` is int8, with one of `weight_scales` for each output channel."""
        self._parameters = parameters
        self._weight_scales = weight_scales
        self._weight_zero_points = torch.zeros(len(weight_scales), dtype=torch.int64)
        self._shortcut_quantization = shortcut_quantization
        self._output_quantization = UNSIGNED if parameters.has_relu else SIGNED
        self._packed_weight: Tensor | None = None

    def __call__(self, inputs: Tensor, shortcut: Tensor | None = None) -> Tensor:
        if is_kernel_available(_try_int8_convolution):
            return self.run_kernel(inputs, shortcut)
        parameters = self._parameters
        weight = parameters.weight * self._weight_scales[:, None, None, None]
        outputs = F.conv2d(inputs.float(), weight, parameters.bias, parameters.stride, parameters.padding)
        if shortcut is not None:
            outputs += (shortcut.float() - self._shortcut_quantization.zero_point) * self._shortcut_quantization.scale
        scale, zero_point = self._output_quantization
        return outputs.div_(scale).round_().add_(zero_point).clamp_(0, _MAX_UINT8).byte()  # UNSIGNED clamps as ReLU

    def run_kernel(self, inputs: Tensor, shortcut: Tensor | None) -> Tensor:
        operators = torch.ops.onednn
        parameters = self._parameters
        geometry = ([parameters.stride] * 2, [parameters.padding] * 2, [1, 1], 1)
        if self._packed_weight is None:
            self._packed_weight = operators.qconv_prepack(
                parameters.weight, self._weight_scales, *UNSIGNED, *geometry, list(inputs.shape)
            )
        operands = (inputs, *UNSIGNED, self._packed_weight, self._weight_scales, self._weight_zero_points)
        settings = (parameters.bias, *geometry, *self._output_quantization, None)
        activation = _get_activation(parameters.has_relu)
        if shortcut is None:
            return operators.qconv_pointwise(*operands, *settings, *activation)
        addition = (*self._shortcut_quantization, "sum", 1.0)
        return operators.qconv2d_pointwise.binary(*operands, shortcut, *settings, *addition, *activation)


@cache
def is_kernel_available(try_kernel: Callable[[], None]) -> bool:
    if not IS_X86 or not torch.backends.mkldnn.is_available():
        return False
    try:
        try_kernel()
    except _PRIVATE_API_ERRORS:
        return False
    return True


def _create_sample(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.ones(shape, dtype=dtype, device="cpu")


def _try_linear() -> None:
    _run_linear(_create_sample(2, 2), _pack_linear_weight(_create_sample(2, 2)), _create_sample(2), "none")


def _try_convolution() -> None:
    layer = FusedConvolution(ConvParameters(_create_sample(2, 2, 1, 1), _create_sample(2), 1, True), _CPU)
    inputs = _create_sample(1, 2, 2, 2).contiguous(memory_format=torch.channels_last)
    layer.run_kernel(inputs, layer.run_kernel(inputs, None))


def _try_int8_convolution() -> None:
    parameters = ConvParameters(_create_sample(2, 2, 1, 1, dtype=torch.int8), _create_sample(2), 1, True)
    layer = Int8Convolution(parameters, _create_sample(2), UNSIGNED)
    inputs = _create_sample(1, 2, 2, 2, dtype=torch.uint8).contiguous(memory_format=torch.channels_last)
    layer.run_kernel(inputs, layer.run_kernel(inputs, None))
