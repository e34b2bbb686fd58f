"""SoundNet-5 (Aytar, Vondrick and Torralba, 2016). Stage one runs its frozen trunk; stage two trains its tail.

The module attribute names `trunk`, `tail`, `conv` and `norm` form the tensor names in weights files and saved models.
Renaming one changes those file formats.
"""

from pathlib import Path

import safetensors.torch
import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from adfeat.errors import EncoderError
from adfeat.files import write_file
from adfeat.media.clip import SAMPLE_RATE

TRUNK_LAYERS = [(1, 32, 64), (32, 64, 32), (64, 128, 16)]  # input channels, output channels, kernel size
STRIDE = 2  # of every convolution
POOL_SIZE = 8  # the size and stride of the trunk's max pooling
HOP_LENGTH = (STRIDE * POOL_SIZE) ** len(TRUNK_LAYERS)  # input samples per time step of the trunk's output
TRUNK_CHANNELS = 128
TAIL_CHANNELS = 256
TAIL_KERNEL = 8

# Stored in weights files.
SAMPLE_RATE_KEY = "sample_rate"
INPUT_SCALE_KEY = "input_scale"
TRAINED_ON_KEY = "trained_on"
CREDIT_KEY = "credit"
_TAIL_TENSOR_PREFIX = "tail."

# Windows per matrix product in FusedConvPool.
_CPU_CHUNK_WINDOWS = 1 << 10
_GPU_CHUNK_WINDOWS = 1 << 18


class ConvBlock(nn.Module):
    """Convolution, batch norm, max pooling and ReLU. Input and output have shape (batch, channels, time)."""

    def __init__(self, input_channels: int, output_channels: int, kernel_size: int, pool_size: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            input_channels,
            output_channels,
            kernel_size=(1, kernel_size),
            stride=(1, STRIDE),
            padding=(0, kernel_size // 2),
            bias=False,
        )
        self.norm = nn.BatchNorm2d(output_channels)
        self.pool_size = pool_size

    def forward(self, signal: Tensor) -> Tensor:
        # The signal is treated as an image of height 1, because only 2-D convolutions have fast channels-last kernels.
        image = signal.unsqueeze(2).contiguous(memory_format=torch.channels_last)
        image = self.norm(self.conv(image))
        if self.pool_size > 1:
            image = F.max_pool2d(image, (1, self.pool_size))
        return image.relu().squeeze(2)


class Tail(ConvBlock):
    """The last convolution and the mean over time: (batch, channels, time) -> (batch, TAIL_CHANNELS)."""

    def __init__(self, input_channels: int = TRUNK_CHANNELS, kernel_size: int = TAIL_KERNEL) -> None:
        super().__init__(input_channels, TAIL_CHANNELS, kernel_size)

    def forward(self, signal: Tensor) -> Tensor:
        return super().forward(signal).mean(2)


class SoundNet(nn.Module):
    """Maps waveforms (batch, samples) in [-1, 1] to embeddings (batch, TAIL_CHANNELS)."""

    def __init__(self, input_scale: float = 1.0) -> None:
        super().__init__()
        self.input_scale = input_scale
        self.trunk = nn.Sequential(*(ConvBlock(*layer_shape, pool_size=POOL_SIZE) for layer_shape in TRUNK_LAYERS))
        self.tail = Tail()

    def forward_trunk(self, waveforms: Tensor) -> Tensor:
        """(batch, samples) -> (batch, TRUNK_CHANNELS, time)."""
        return self.trunk(waveforms[:, None] * self.input_scale)

    def forward(self, waveforms: Tensor) -> Tensor:
        return self.tail(self.forward_trunk(waveforms))


class FusedConvPool:
    """The first convolution and its max pooling, without gradients: (samples,) -> (time, channels).

    Convolution kernels are slow with one input channel. The POOL outputs of one pooling window all depend on the same
    80 samples, so they are computed as one matrix product and pooled while they are still in the CPU cache.
    """

    def __init__(self, weight: Tensor) -> None:
        self._kernel_size = weight.shape[-1]
        self._window_stride = STRIDE * POOL_SIZE
        kernels = weight.detach()[:, 0, 0]
        shifted_kernels = [
            F.pad(kernels, (offset, self._window_stride - offset)) for offset in range(0, self._window_stride, STRIDE)
        ]
        self._kernel_matrix = torch.cat(shifted_kernels).T.contiguous()  # (window samples, POOL × channels)

    def __call__(self, waveform: Tensor) -> Tensor:
        padded = F.pad(waveform.to(self._kernel_matrix.dtype), (self._kernel_size // 2, self._kernel_size))
        output_length = (len(waveform) // STRIDE + 1) // POOL_SIZE
        windows = padded.unfold(0, self._kernel_size + self._window_stride, self._window_stride)[:output_length]
        chunks = windows.split(_GPU_CHUNK_WINDOWS if waveform.is_cuda else _CPU_CHUNK_WINDOWS)
        return torch.cat([max_pool_rows(chunk.contiguous() @ self._kernel_matrix) for chunk in chunks])


def max_pool_rows(rows: Tensor) -> Tensor:
    """Max-pool (time, POOL × channels) to (time, channels). Repeated halving is faster than amax over a middle axis."""
    halving_count = POOL_SIZE.bit_length() - 1
    for _ in range(halving_count):
        rows = torch.maximum(*rows.chunk(2, dim=1))
    return rows


def save_soundnet(network: SoundNet, path: Path, trained_on: str, credit: str) -> None:
    """Write a safetensors file. `trained_on` describes the training set; `credit` names its authors and license."""
    metadata = {
        SAMPLE_RATE_KEY: str(SAMPLE_RATE),
        INPUT_SCALE_KEY: str(network.input_scale),
        TRAINED_ON_KEY: trained_on,
        CREDIT_KEY: credit,
    }
    tensors = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    write_file(path, safetensors.torch.save(tensors, metadata))


def load_soundnet(path: Path) -> SoundNet:
    """Return the network in a file from `save_soundnet`, in evaluation mode. Raise EncoderError for any other file."""
    try:
        with safe_open(path, "pt") as weights_file:
            metadata = weights_file.metadata() or {}
            network = SoundNet(float(metadata[INPUT_SCALE_KEY]))
            tensor_names = weights_file.keys()
            network.load_state_dict({name: weights_file.get_tensor(name) for name in tensor_names})
        if int(metadata[SAMPLE_RATE_KEY]) != SAMPLE_RATE:
            raise ValueError(f"{SAMPLE_RATE_KEY}={metadata[SAMPLE_RATE_KEY]}, expected {SAMPLE_RATE}")
    except (SafetensorError, KeyError, RuntimeError, ValueError) as error:
        raise EncoderError(f"{path} is not a SoundNet-5 file. Make one with: adfeat pretrain") from error
    return network.eval()


def load_tail_weights(file_content: bytes) -> dict[str, Tensor]:
    """Return the state dict for `Tail` from the content of a weights file."""
    return {
        name.removeprefix(_TAIL_TENSOR_PREFIX): tensor
        for name, tensor in safetensors.torch.load(file_content).items()
        if name.startswith(_TAIL_TENSOR_PREFIX)
    }
