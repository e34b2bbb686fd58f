"""The fused kernels, and the fallbacks for a torch release that removes or changes a private operator."""

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from adfeat.encoders.backends import onednn
from adfeat.encoders.device import Runtime
from tests.encoders.helpers import assert_features_close, generate_frames, load_encoder
from tests.simulated_gpu import CPU_FP32

pytestmark = pytest.mark.skipif(not onednn.IS_X86, reason="the fused kernels are for x86 processors")

LINEAR_OPERATORS = ["mkldnn._reorder_linear_weight", "mkldnn._linear_pointwise"]
FLOAT_CONVOLUTION_OPERATORS = [
    "mkldnn._reorder_convolution_weight",
    "mkldnn._convolution_pointwise",
    "mkldnn._convolution_pointwise_.binary",
]
INT8_CONVOLUTION_OPERATORS = ["onednn.qconv_prepack", "onednn.qconv_pointwise", "onednn.qconv2d_pointwise.binary"]
BF16_QUERY_OPERATOR = "mkldnn._is_mkldnn_bf16_supported"
# A missing operator raises AttributeError. After a change of signature, a call raises one of the others.
ERROR_TYPES = [AttributeError, RuntimeError, TypeError]

RESNET_CONVOLUTION_COUNT = 53
RESNET_BLOCK_COUNT = 16  # each has one convolution that adds a shortcut
MAX_INT8_RELATIVE_ERROR = 0.01  # the fallback sums in float32, so some activations round to the adjacent integer


@pytest.fixture
def operators(monkeypatch):
    """Replace torch.ops.mkldnn and torch.ops.onednn with namespaces of spies, and return the spies by name."""
    names = [*LINEAR_OPERATORS, *FLOAT_CONVOLUTION_OPERATORS, *INT8_CONVOLUTION_OPERATORS, BF16_QUERY_OPERATOR]
    spies = {}
    namespaces = {"mkldnn": SimpleNamespace(), "onednn": SimpleNamespace()}
    for name in names:
        namespace_name, operator_name, *overload_names = name.split(".")
        operator = Mock(wraps=getattr(getattr(torch.ops, namespace_name), operator_name))
        setattr(namespaces[namespace_name], operator_name, operator)
        spies[name] = getattr(operator, overload_names[0]) if overload_names else operator
    for namespace_name, namespace in namespaces.items():
        monkeypatch.setattr(torch.ops, namespace_name, namespace)
    yield spies
    onednn.is_kernel_available.cache_clear()


def break_operator(operators, name, error_type):
    if error_type is AttributeError:
        namespace_name, operator_name, *_ = name.split(".")
        delattr(getattr(torch.ops, namespace_name), operator_name)
    else:
        operators[name].side_effect = error_type(f"{name}: the arguments match no schema")
    onednn.is_kernel_available.cache_clear()


def count_operator_calls(operators, compute):
    """Return the number of calls that `compute` makes to each operator, once the availability checks are cached."""
    compute()
    for operator in operators.values():
        operator.reset_mock()
    compute()
    return {name: operator.call_count for name, operator in operators.items() if operator.call_count}


def generate_tensor(*shape):
    return torch.from_numpy(np.random.default_rng(shape).normal(size=shape)).float()


def run_linear_layer(gelu_approximation):
    layer = onednn.PackedLinear(generate_tensor(24, 16), generate_tensor(24), CPU_FP32, gelu_approximation)
    return layer(generate_tensor(2, 5, 16))


def run_matmul():
    return onednn.matmul_transposed(generate_tensor(40, 16), generate_tensor(24, 16))


def encode_sample_frame(encode):
    (features,) = encode([generate_frames(1)])
    return features.astype(np.float32)


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.fixture(scope="module")
def fused_resnets(resnet_directory):
    """The encoder of each precision, and its features from the fused kernels."""
    resnets = {}
    for precision in ("fp32", "int8"):
        encode = load_encoder("frames", resnet_directory, int8=precision == "int8")
        resnets[precision] = SimpleNamespace(encode=encode, features=encode_sample_frame(encode))
    return resnets


@pytest.mark.parametrize("gelu_approximation", [None, "none", "tanh"])
def test_linear_layer_uses_the_fused_kernel(operators, gelu_approximation):
    expected = F.linear(generate_tensor(2, 5, 16), generate_tensor(24, 16), generate_tensor(24))
    if gelu_approximation:
        expected = F.gelu(expected, approximate=gelu_approximation)
    torch.testing.assert_close(run_linear_layer(gelu_approximation), expected)
    call_counts = count_operator_calls(operators, lambda: run_linear_layer(gelu_approximation))
    assert call_counts == {"mkldnn._reorder_linear_weight": 1, "mkldnn._linear_pointwise": 1}


def test_matmul_uses_the_fused_kernel(operators):
    torch.testing.assert_close(run_matmul(), generate_tensor(40, 16) @ generate_tensor(24, 16).T)
    assert count_operator_calls(operators, run_matmul) == {"mkldnn._linear_pointwise": 1}


def test_float_resnet_uses_the_fused_kernels(fused_resnets, operators):
    assert count_operator_calls(operators, lambda: encode_sample_frame(fused_resnets["fp32"].encode)) == {
        "mkldnn._convolution_pointwise": RESNET_CONVOLUTION_COUNT - RESNET_BLOCK_COUNT,
        "mkldnn._convolution_pointwise_.binary": RESNET_BLOCK_COUNT,
    }


def test_int8_resnet_uses_the_fused_kernels(fused_resnets, operators):
    assert count_operator_calls(operators, lambda: encode_sample_frame(fused_resnets["int8"].encode)) == {
        "mkldnn._convolution_pointwise": 1,  # the stem is not quantized
        "onednn.qconv_pointwise": RESNET_CONVOLUTION_COUNT - RESNET_BLOCK_COUNT - 1,
        "onednn.qconv2d_pointwise.binary": RESNET_BLOCK_COUNT,
    }


@pytest.mark.parametrize("error_type", ERROR_TYPES)
@pytest.mark.parametrize("operator_name", LINEAR_OPERATORS)
@pytest.mark.parametrize("gelu_approximation", [None, "none", "tanh"])
def test_linear_fallback_equals_the_fused_kernel(operators, gelu_approximation, operator_name, error_type):
    expected = run_linear_layer(gelu_approximation)
    break_operator(operators, operator_name, error_type)
    torch.testing.assert_close(run_linear_layer(gelu_approximation), expected)
    assert not count_operator_calls(operators, lambda: run_linear_layer(gelu_approximation))


@pytest.mark.parametrize("error_type", ERROR_TYPES)
@pytest.mark.parametrize("operator_name", LINEAR_OPERATORS)
def test_matmul_fallback_equals_the_fused_kernel(operators, operator_name, error_type):
    expected = run_matmul()
    break_operator(operators, operator_name, error_type)
    torch.testing.assert_close(run_matmul(), expected)
    assert not count_operator_calls(operators, run_matmul)


@pytest.mark.parametrize("error_type", ERROR_TYPES)
@pytest.mark.parametrize("operator_name", FLOAT_CONVOLUTION_OPERATORS)
def test_float_resnet_fallback_equals_the_fused_kernels(fused_resnets, operators, operator_name, error_type):
    resnet = fused_resnets["fp32"]
    break_operator(operators, operator_name, error_type)
    assert_features_close(encode_sample_frame(resnet.encode), resnet.features, atol=1e-4)
    assert operators["mkldnn._convolution_pointwise_.binary"].call_count <= 1  # the availability check


@pytest.mark.parametrize("error_type", ERROR_TYPES)
@pytest.mark.parametrize("operator_name", INT8_CONVOLUTION_OPERATORS)
def test_int8_resnet_fallback_equals_the_fused_kernels(fused_resnets, operators, operator_name, error_type):
    resnet = fused_resnets["int8"]
    break_operator(operators, operator_name, error_type)
    assert compute_relative_error(encode_sample_frame(resnet.encode), resnet.features) < MAX_INT8_RELATIVE_ERROR
    assert operators["onednn.qconv2d_pointwise.binary"].call_count <= 1  # the availability check


@pytest.mark.parametrize(("precision", "max_error"), [("fp32", 1e-3), ("int8", MAX_INT8_RELATIVE_ERROR)])
def test_resnet_loads_without_any_private_operator(resnet_directory, fused_resnets, operators, precision, max_error):
    for name in operators:
        break_operator(operators, name, AttributeError)
    encode = load_encoder("frames", resnet_directory, int8=precision == "int8")
    assert compute_relative_error(encode_sample_frame(encode), fused_resnets[precision].features) < max_error


@pytest.mark.parametrize("is_supported", [False, True])
def test_cpu_feature_queries_return_the_results_of_torch(operators, monkeypatch, is_supported):
    operators[BF16_QUERY_OPERATOR].return_value = is_supported
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: is_supported)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: is_supported)
    assert onednn.is_bf16_supported() is is_supported
    assert onednn.has_vnni() is is_supported
    assert onednn.is_eager_attention_faster(Runtime(CPU_FP32.device, torch.bfloat16)) is not is_supported


@pytest.mark.parametrize("error_type", ERROR_TYPES)
def test_bf16_query_falls_back_to_the_public_cpu_capability(operators, monkeypatch, error_type):
    break_operator(operators, BF16_QUERY_OPERATOR, error_type)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    assert onednn.is_bf16_supported() is False
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    assert onednn.is_bf16_supported() is True


@pytest.mark.parametrize("error_type", ERROR_TYPES)
def test_vnni_and_amx_are_assumed_absent_if_their_queries_fail(monkeypatch, error_type):
    for function_name in ("_is_vnni_supported", "_is_amx_tile_supported"):
        if error_type is AttributeError:
            monkeypatch.delattr(torch.cpu, function_name)
        else:
            monkeypatch.setattr(torch.cpu, function_name, Mock(side_effect=error_type))
    assert onednn.has_vnni() is False
    assert onednn.is_eager_attention_faster(Runtime(CPU_FP32.device, torch.bfloat16)) is True
