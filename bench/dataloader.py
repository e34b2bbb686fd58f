"""The GPU baseline, a conventional script: a DataLoader, pinned memory and batched fp16 models."""

import time
from pathlib import Path

import av
import h5py
import numpy as np
import pandas as pd
import torch
import transformers
from torch.utils.data import DataLoader, Dataset

from adfeat.encoders.catalog.resnet import IMAGENET_MEAN, IMAGENET_STD
from adfeat.media.clip import DEFAULT_FRAME_COUNT, IMAGE_SIZE, SAMPLE_RATE
from adfeat.system import get_cpu_count
from bench.baseline import create_soundnet, get_sampled_indices, load_resnet, silence_transformers
from bench.datasets import CLIP_SECONDS

CLIP_BATCH_SIZE = 8
_TEXT_BATCH_SIZE = 256
_SAMPLE_COUNT = CLIP_SECONDS * SAMPLE_RATE
_MAX_PIXEL_VALUE = 255


def decode_clip(path):
    """Decode every frame and the audio in one pass, and convert only the sampled frames."""
    frames = []
    chunks = []
    with av.open(path) as container:
        video = container.streams.video[0]
        video.cctx.thread_count = 1  # every core already has a worker
        sampled_indices = set(get_sampled_indices(video.frames))
        resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE, threads=1)
        reformatter = av.video.reformatter.VideoReformatter()
        frame_index = 0
        for frame in container.decode(video=0, audio=0):
            if isinstance(frame, av.AudioFrame):
                chunks += [chunk.to_ndarray()[0] for chunk in resampler.resample(frame)]
                continue
            if frame_index in sampled_indices:
                frames.append(reformatter.reformat(frame, IMAGE_SIZE, IMAGE_SIZE, "rgb24", threads=1).to_ndarray())
            frame_index += 1
    waveform = np.concatenate(chunks)[:_SAMPLE_COUNT]
    return np.stack(frames), np.pad(waveform, (0, _SAMPLE_COUNT - len(waveform)))


class ClipDataset(Dataset):
    def __init__(self, paths):
        self.paths = list(paths)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return decode_clip(self.paths[index])


class DataLoaderScript:
    def __init__(self, resnet_directory, bert_directory, device):
        silence_transformers()
        self.device = device
        self.dtype = torch.float16 if device == "cuda" else torch.float32
        self.resnet = load_resnet(resnet_directory).to(device, self.dtype).to(memory_format=torch.channels_last)
        self.soundnet = create_soundnet().to(device, self.dtype)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(bert_directory)
        self.bert = transformers.AutoModel.from_pretrained(bert_directory, dtype=self.dtype).to(device)
        self.mean = _MAX_PIXEL_VALUE * torch.tensor(IMAGENET_MEAN, device=device, dtype=self.dtype)
        self.std = _MAX_PIXEL_VALUE * torch.tensor(IMAGENET_STD, device=device, dtype=self.dtype)

    @torch.inference_mode()
    def extract_features(self, table: pd.DataFrame, output_path: Path) -> float:
        """Return the seconds taken once the workers have been started."""
        outputs: dict[str, list[torch.Tensor]] = {"frames": [], "audio": [], "text": [], "narration": []}
        loader = DataLoader(
            ClipDataset(table.video), CLIP_BATCH_SIZE, num_workers=get_cpu_count(), pin_memory=self.device == "cuda"
        )
        batches = iter(loader)  # the workers decode while the texts are encoded
        start_seconds = time.perf_counter()
        for column in ("text", "narration"):
            for start in range(0, len(table), _TEXT_BATCH_SIZE):
                texts = list(table[column][start : start + _TEXT_BATCH_SIZE])
                tokens = self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(self.device)
                outputs[column].append(self.bert(**tokens).last_hidden_state[:, 0].clone())
        for frames, waveforms in batches:
            pixels = frames.to(self.device, non_blocking=True).flatten(0, 1).to(self.dtype)
            pixels = ((pixels - self.mean) / self.std).permute(0, 3, 1, 2)
            outputs["frames"].append(self.resnet(pixels).unflatten(0, (-1, DEFAULT_FRAME_COUNT)))
            outputs["audio"].append(self.soundnet(waveforms.to(self.device, non_blocking=True)[:, None].to(self.dtype)))
        with h5py.File(output_path, "w") as file:
            for name, tensors in outputs.items():
                file[name] = torch.cat(tensors).half().cpu().numpy()
        return time.perf_counter() - start_seconds
