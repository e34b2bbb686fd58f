"""Whether bf16 is faster than fp32 on this CPU. Its flags do not say: AMD's bf16 gains, Intel's without AMX loses."""

import math
import os
import re
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Literal

import torch
import torch.nn.functional as F

from adfeat.encoders.backends.onednn import ConvParameters, FusedConvolution, PackedLinear, is_bf16_supported
from adfeat.encoders.device import Runtime
from adfeat.machine_cache import load_or_compute

Workload = Literal["inference", "training"]

_MIN_BF16_SPEEDUP = 1.05  # below this, the more exact fp32 is preferred
_REPEAT_COUNT = 5  # the first also creates oneDNN's kernels
_CPUINFO_FIELDS = re.compile(r"^(?:model name|model|flags|CPU part|Features)\s*:.*", re.MULTILINE)
_ISA_VARIABLES = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "ATEN_CPU_CAPABILITY")


@cache
def select_cpu_dtype(workload: Workload) -> torch.dtype:
    """Return the faster float type for `workload`, measured once for each processor and torch version."""
    if not is_bf16_supported():
        return torch.float32
    processor = sorted(set(_CPUINFO_FIELDS.findall(Path("/proc/cpuinfo").read_text())))
    isa_limits = [os.environ.get(name, "") for name in _ISA_VARIABLES]
    key = ["bf16 speedup", workload, torch.__version__, *processor, *isa_limits]
    speedup = load_or_compute(key, partial(measure_bf16_speedup, workload))
    return torch.bfloat16 if speedup >= _MIN_BF16_SPEEDUP else torch.float32


def measure_bf16_speedup(workload: Workload) -> float:
    """Return fp32's time over bf16's for a sample of `workload` on one thread. It takes about half a second.

    Returns 0 if the workload cannot run in bf16.
    """
    create_step = _create_inference_step if workload == "inference" else _create_training_step
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]), torch.set_grad_enabled(workload == "training"):
            steps = [create_step(Runtime(torch.device("cpu"), dtype)) for dtype in (torch.float32, torch.bfloat16)]
            best_seconds = [math.inf, math.inf]
            for _ in range(_REPEAT_COUNT):
                for index, run_step in enumerate(steps):  # interleaved, so that other load affects both
                    start_seconds = time.perf_counter()
                    run_step()
                    best_seconds[index] = min(best_seconds[index], time.perf_counter() - start_seconds)
    except RuntimeError:  # some processors have bf16 kernels for the forward pass only
        return 0.0
    finally:
        torch.set_num_threads(thread_count)
    return best_seconds[0] / best_seconds[1]


def _create_inference_step(runtime: Runtime) -> Callable[[], None]:
    """A bottleneck block from each stage of ResNet-50 and a transformer's linear layer, through the encoders' code."""
    calls: list[Callable[[], torch.Tensor]] = []
    for width, image_size in ((64, 56), (128, 28), (256, 14), (512, 7)):
        for input_count, output_count, kernel in ((4 * width, width, 1), (width, width, 3), (width, 4 * width, 1)):
            weight = torch.rand(output_count, input_count, kernel, kernel)
            convolution = FusedConvolution(ConvParameters(weight, torch.rand(output_count), 1, True), runtime)
            inputs = torch.rand(2, input_count, image_size, image_size).to(
                runtime.dtype, memory_format=torch.channels_last
            )
            calls.append(partial(convolution, inputs))
    linear = PackedLinear(torch.rand(3072, 768), torch.rand(3072), runtime, gelu_approximation="none")
    calls.append(partial(linear, torch.rand(196, 768).to(runtime.dtype)))

    def run_step() -> None:
        for call in calls:
            call()

    return run_step


def _create_training_step(runtime: Runtime) -> Callable[[], None]:
    """The two layers that dominate training, forward and backward: the frames' projection and SoundNet's tail."""
    frames = torch.rand(64 * 15, 2048)
    projection = torch.rand(256, 2048, requires_grad=True)
    audio = torch.rand(64, 128, 1, 54).contiguous(memory_format=torch.channels_last)
    tail = torch.rand(256, 128, 1, 8, requires_grad=True)

    def run_step() -> None:
        with runtime.autocast():
            outputs = F.linear(frames, projection), F.conv2d(audio, tail, stride=(1, 2), padding=(0, 4))
        torch.autograd.backward(outputs, [output.detach() for output in outputs])

    return run_step
