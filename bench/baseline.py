"""The CPU baseline, a typical analyst's script: torchvision and transformers in fp32, one clip at a time."""

from pathlib import Path

import av
import numpy as np
import pandas as pd
import torch
import torchvision
import transformers
from safetensors.torch import load_file
from torchvision.transforms import v2

from adfeat.encoders.catalog.resnet import IMAGENET_MEAN, IMAGENET_STD
from adfeat.encoders.hub import download_snapshot
from adfeat.encoders.registry import get_short_names
from adfeat.media.clip import DEFAULT_FRAME_COUNT, IMAGE_SIZE, SAMPLE_RATE

_SOUNDNET_LAYERS = [(1, 32, 64), (32, 64, 32), (64, 128, 16)]  # input channels, output channels, kernel size
_SOUNDNET_POOL_SIZE = 8


def load_resnet(directory: Path) -> torch.nn.Module:
    """Return ResNet-50 without its classifier."""
    model = torchvision.models.resnet50().eval()
    model.load_state_dict(load_file(directory / "model.safetensors"))
    model.fc = torch.nn.Identity()
    return model


def create_soundnet() -> torch.nn.Module:
    """Return SoundNet's trunk with random weights, which do not affect its speed."""
    model = torch.nn.Sequential()
    for input_channels, output_channels, kernel_size in _SOUNDNET_LAYERS:
        model.append(torch.nn.Conv1d(input_channels, output_channels, kernel_size, stride=2, padding=kernel_size // 2))
        model.append(torch.nn.BatchNorm1d(output_channels))
        model.append(torch.nn.ReLU())
        model.append(torch.nn.MaxPool1d(_SOUNDNET_POOL_SIZE))
    return model.eval()


def get_sampled_indices(frame_count: int) -> list[int]:
    """Return the frame index at the midpoint of each of DEFAULT_FRAME_COUNT equal intervals."""
    return [(2 * index + 1) * frame_count // (2 * DEFAULT_FRAME_COUNT) for index in range(DEFAULT_FRAME_COUNT)]


def silence_transformers() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


class BaselineScript:
    def __init__(self) -> None:
        silence_transformers()
        hub_names = get_short_names()
        self._resnet = load_resnet(download_snapshot(hub_names["resnet"]))
        self._transform = v2.Compose(
            [
                v2.ToImage(),
                v2.ToDtype(torch.float32, scale=True),
                v2.Resize((IMAGE_SIZE, IMAGE_SIZE)),
                v2.Normalize(IMAGENET_MEAN, IMAGENET_STD),
            ]
        )
        self._soundnet = create_soundnet()
        bert_directory = download_snapshot(hub_names["bert"])
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(bert_directory)
        self._bert = transformers.AutoModel.from_pretrained(bert_directory)

    @torch.inference_mode()
    def extract_features(self, table: pd.DataFrame) -> None:
        """Compute the four streams of each ad, and discard them."""
        for ad in table.itertuples():
            self._resnet(self._read_frames(ad.video))
            self._soundnet(_read_waveform(ad.video))
            for text in (ad.text, ad.narration):
                self._bert(**self._tokenizer(text, truncation=True, return_tensors="pt"))

    def _read_frames(self, path: str) -> torch.Tensor:
        with av.open(path) as container:
            frames = list(container.decode(video=0))
        sampled_frames = [frames[index] for index in get_sampled_indices(len(frames))]
        return torch.stack([self._transform(frame.to_ndarray(format="rgb24")) for frame in sampled_frames])


def _read_waveform(path: str) -> torch.Tensor:
    """Return the mono audio as (1, 1, sample_count)."""
    chunks = []
    with av.open(path) as container:
        resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
        for frame in container.decode(audio=0):
            chunks += [chunk.to_ndarray() for chunk in resampler.resample(frame)]
    return torch.from_numpy(np.concatenate(chunks, axis=1)).unsqueeze(0)
