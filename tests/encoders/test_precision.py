"""The choice between fp32 and bf16 on a CPU. Processors that a test machine lacks are mocked."""

from unittest.mock import Mock

import pytest
import torch

from adfeat.encoders import precision
from adfeat.encoders.autodetect import choose_runtime
from tests.simulated_gpu import CPU_FP32

pytestmark = pytest.mark.usefixtures("clear_hardware_caches")


def mock_bf16_speedups(monkeypatch, **speedups):
    """Return a list that receives the name of each workload that is measured."""
    measured_workloads = []

    def measure_speedup(workload):
        measured_workloads.append(workload)
        return speedups[workload]

    monkeypatch.setattr(precision, "is_bf16_supported", lambda: True)
    monkeypatch.setattr(precision, "measure_bf16_speedup", measure_speedup)
    return measured_workloads


def choose_precision(workload="inference"):
    """Return the precision that a new process would choose: only the machine cache on disk is retained."""
    precision.select_cpu_dtype.cache_clear()
    return choose_runtime("cpu", workload=workload).precision


@pytest.mark.parametrize(("speedup", "expected"), [(0.7, "fp32"), (1.02, "fp32"), (2.5, "bf16")])
def test_auto_precision_depends_on_the_measured_speedup(monkeypatch, speedup, expected):
    mock_bf16_speedups(monkeypatch, inference=speedup)
    assert choose_runtime("cpu").precision == expected
    assert choose_runtime("cpu", "int8").precision == expected  # for the layers that are not quantized


def test_each_workload_is_measured_once(monkeypatch):
    measured_workloads = mock_bf16_speedups(monkeypatch, inference=2.0, training=0.5)
    for _ in range(2):
        assert choose_precision("inference") == "bf16"
        assert choose_precision("training") == "fp32"
    assert measured_workloads == ["inference", "training"]


def test_changed_instruction_set_repeats_the_measurement(monkeypatch):
    measured_workloads = mock_bf16_speedups(monkeypatch, inference=2.0)
    choose_precision()
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX512_CORE")
    choose_precision()
    assert len(measured_workloads) == 2


def test_damaged_machine_cache_repeats_the_measurement(monkeypatch, tmp_path):
    measured_workloads = mock_bf16_speedups(monkeypatch, inference=2.0)
    choose_precision()
    (saved_path,) = (tmp_path / "adeffect").iterdir()
    saved_path.write_text('{"key": [')
    assert choose_precision() == "bf16"
    assert len(measured_workloads) == 2


def test_unwritable_machine_cache_repeats_the_measurement(monkeypatch, tmp_path):
    measured_workloads = mock_bf16_speedups(monkeypatch, inference=2.0)
    regular_file = tmp_path / "not a directory"
    regular_file.touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(regular_file))
    for _ in range(2):
        assert choose_precision() == "bf16"
    assert len(measured_workloads) == 2


@pytest.mark.parametrize("workload", ["inference", "training"])
def test_measurement_preserves_the_random_state_and_thread_count(workload, monkeypatch):
    if not precision.is_bf16_supported():  # the measurement then compares fp32 with itself
        monkeypatch.setattr(precision, "Runtime", lambda *_: CPU_FP32)
    random_state = torch.get_rng_state()
    thread_count = torch.get_num_threads()
    assert precision.measure_bf16_speedup(workload) > 0
    assert torch.equal(torch.get_rng_state(), random_state)
    assert torch.get_num_threads() == thread_count


def test_training_uses_fp32_if_bf16_has_no_backward_pass(monkeypatch):
    error = RuntimeError("DNNL does not support bf16/f16 backward on the platform with avx2_vnni_2")
    monkeypatch.setattr(precision, "is_bf16_supported", lambda: True)
    monkeypatch.setattr("torch.autograd.backward", Mock(side_effect=error))
    assert choose_precision("training") == "fp32"


def test_processor_without_bf16_kernels_uses_fp32_without_a_measurement(monkeypatch):
    measured_workloads = mock_bf16_speedups(monkeypatch, inference=2.0)
    monkeypatch.setattr(precision, "is_bf16_supported", lambda: False)
    assert choose_precision() == "fp32"
    assert not measured_workloads
