"""From the --device and --precision options to a runtime that works on this machine."""

import warnings
from functools import cache
from pathlib import Path

import torch

from adfeat.encoders.backends.onednn import is_bf16_supported
from adfeat.encoders.device import Runtime
from adfeat.encoders.precision import Workload, select_cpu_dtype
from adfeat.errors import DeviceError, EncoderError
from adfeat.progress import SILENT, Progress

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
_DRIVER_VERSION_PATH = Path("/proc/driver/nvidia/version")


def choose_runtime(
    device: str = "auto", precision: str = "auto", workload: Workload = "inference", progress: Progress = SILENT
) -> Runtime:
    """Return the runtime for these options. With `device` "auto", an unusable GPU is reported to `progress`."""
    if device == "cuda" or (device == "auto" and precision != "int8" and _has_nvidia_gpu()):
        if cuda_error := find_cuda_error():
            report_gpu_error(cuda_error, device, progress)
        else:
            torch.backends.cuda.enable_cudnn_sdp(False)  # its plan for each text length is slower than the call
            return Runtime(torch.device("cuda", torch.cuda.current_device()), _DTYPES.get(precision, torch.float16))
    if precision == "bf16" and not is_bf16_supported():
        raise EncoderError("--precision bf16: this processor has no bf16 instructions. Use --precision auto.")
    return Runtime(torch.device("cpu"), _DTYPES.get(precision) or select_cpu_dtype(workload))


def report_gpu_error(cause: str, device: str, progress: Progress) -> None:
    """Raise DeviceError if `device` is "cuda". Otherwise tell `progress` that the CPU is used."""
    if device == "cuda":
        raise DeviceError(f"--device cuda: {cause}. Fix that, or use --device cpu.")
    progress.note(f"Using the CPU instead of the GPU: {cause}.")


@cache
def find_cuda_error() -> str | None:
    """Run one kernel on the current GPU. Return None if that works, or else the cause."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA. Install a CUDA build of torch"
    with warnings.catch_warnings(action="ignore"):  # they repeat the errors below
        try:
            torch.cuda.init()
        except RuntimeError as error:  # no GPU, no driver, or a driver that is too old
            return f"CUDA {torch.version.cuda} cannot start ({summarize_error(error)})"
        try:
            torch.ones(8, device="cuda").sum().item()
        except RuntimeError as error:
            if "no kernel image" not in str(error):
                return f"a test kernel failed ({summarize_error(error)})"
            major, minor = torch.cuda.get_device_capability()
            return (
                f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name()} (sm_{major}{minor}), "
                f"only for {', '.join(torch.cuda.get_arch_list())}. Install a build of torch that supports this GPU"
            )
    return None


def summarize_error(error: Exception) -> str:
    """Return the first sentence of a torch error; the rest is debugging advice."""
    return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")


def identify_gpu(device: torch.device) -> list[str]:
    """Return what a GPU's results depend on: the card, its driver and torch's libraries."""
    driver_version = _DRIVER_VERSION_PATH.read_text() if _DRIVER_VERSION_PATH.exists() else ""
    properties = torch.cuda.get_device_properties(device)
    return [properties.name, str(properties.uuid), driver_version, torch.__version__]


def _has_nvidia_gpu() -> bool:
    """Return whether there is a GPU that the user expects us to use, even one that torch cannot run on."""
    if not torch.backends.cuda.is_built():
        return _DRIVER_VERSION_PATH.exists()
    with warnings.catch_warnings(action="ignore"):
        return torch.cuda.device_count() > 0  # from NVML, which also works with a driver that is too old
