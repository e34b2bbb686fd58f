"""Loading encoders onto a device, checking a GPU's results, and falling back to the CPU."""

import threading
from collections.abc import Callable
from functools import partial

import torch

from adfeat.encoders.autodetect import choose_runtime, identify_gpu, report_gpu_error
from adfeat.encoders.device import Runtime
from adfeat.encoders.registry import get_spec
from adfeat.encoders.resolve import get_weights_path
from adfeat.encoders.spec import Encode
from adfeat.encoders.verification import verify_encoder
from adfeat.errors import DeviceError
from adfeat.extraction.hardware import Hardware
from adfeat.machine_cache import load_or_compute
from adfeat.progress import Progress
from adfeat.store.shards import ShardStore


class EncoderLoader:
    """Loads each encoder once. `runtime` changes to the CPU if an encoder fails its check on the GPU."""

    def __init__(self, hardware: Hardware, progress: Progress) -> None:
        self.runtime = choose_runtime(hardware.device, hardware.precision, progress=progress)
        self._hardware = hardware
        self._progress = progress
        self._loaders: dict[str, Callable[[Runtime], Encode]] = {}  # by fingerprint digest
        self._encoders: dict[str, Encode] = {}
        self._lock = threading.Lock()

    def get_encoder(self, store: ShardStore) -> Encode:
        digest = store.fingerprint.digest
        with self._lock, torch.no_grad():
            if digest not in self._encoders:
                self._loaders[digest] = self._prepare_loader(store)
                try:
                    self._encoders[digest] = self._load_verified_encoder(store)
                except DeviceError as error:
                    report_gpu_error(str(error), self._hardware.device, self._progress)
                    self.runtime = choose_runtime("cpu", "fp32" if self._hardware.precision == "fp32" else "auto")
                    self._encoders = {key: load(self.runtime) for key, load in self._loaders.items()}
            return self._encoders[digest]

    def _prepare_loader(self, store: ShardStore) -> Callable[[Runtime], Encode]:
        spec = get_spec(store.fingerprint)
        weights_path = get_weights_path(store)
        if assumption := spec.describe_assumption(weights_path):
            self._progress.note(assumption)
        load = spec.load_int8 if store.fingerprint.int8 and spec.load_int8 else spec.load
        return partial(load, weights_path)

    def _load_verified_encoder(self, store: ShardStore) -> Encode:
        load = self._loaders[store.fingerprint.digest]
        encoder = load(self.runtime)

        def compare_with_cpu() -> float:
            reference = load(choose_runtime("cpu", "fp32"))
            return verify_encoder(get_spec(store.fingerprint), encoder, reference)

        if self.runtime.on_gpu:
            gpu_identity = identify_gpu(self.runtime.device)
            key = ["relative error", store.fingerprint.digest, self.runtime.precision, *gpu_identity]
            load_or_compute(key, compare_with_cpu)
        return encoder
