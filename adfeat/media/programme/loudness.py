"""Integrated loudness by ITU-R BS.1770, and the gain that normalizes it.

FFmpeg's `ebur128` filter would take a large share of a clip's decoding time, and importing `scipy.signal` of a decoder
process's startup time. So K-weighting is computed here in block state-space form, as matrix products. Every sample
enters the filter, and the mean square is taken over a fifth of its outputs.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from adfeat.media.clip import SAMPLE_RATE

TARGET_LUFS = -23.0
MAX_GAIN_DB = 20.0

_LOUDNESS_OFFSET_DB = -0.691
_ABSOLUTE_GATE_POWER = 10 ** ((-70 - _LOUDNESS_OFFSET_DB) / 10)  # -70 LUFS
_RELATIVE_GATE_RATIO = 0.1  # -10 LU
_HOP_SECONDS = 0.1
_HOPS_PER_GATING_BLOCK = 4

# The analog prototypes of the two filters that BS.1770 tabulates for 48 kHz.
_SHELF_FREQUENCY_HZ = 1681.974450955533
_SHELF_QUALITY_FACTOR = 0.7071752369554196
_SHELF_HIGH_GAIN = 1.584864701130855
_SHELF_BAND_GAIN = 1.258720930232562
_HIGH_PASS_FREQUENCY_HZ = 38.13547087602444
_HIGH_PASS_QUALITY_FACTOR = 0.5003270373238773

_STATE_SIZE = 4  # two for each biquad
_BLOCK_SAMPLES = 61  # a prime, so that no round frequency repeats its phase from block to block
_OUTPUTS_PER_BLOCK = 12
_BLOCKS_PER_HOP = round(_HOP_SECONDS * SAMPLE_RATE / _BLOCK_SAMPLES)
_HOP_SAMPLES = _BLOCKS_PER_HOP * _BLOCK_SAMPLES
_SCAN_STEP_COUNT = 5  # the state covers the previous 2**5 blocks, in which the impulse response decays by 70 dB
_NEGLIGIBLE_COEFFICIENT = 1e-12  # smaller ones would cause slow subnormal arithmetic


class _BlockFilter(NamedTuple):
    """The matrices that right-multiply a block of input samples, or the state before that block."""

    input_to_state_and_output: np.ndarray
    state_to_output: np.ndarray
    state_transitions: list[np.ndarray]  # over 1, 2, 4, … blocks


def measure_loudness(waveform: np.ndarray) -> float | None:
    """Return the gated loudness in LUFS of mono float32 samples at SAMPLE_RATE.

    The result is None if they last less than one hop, stay below -70 LUFS, or have a power that overflows float32.
    """
    if len(waveform) < _HOP_SAMPLES:
        return None
    hop_powers = _measure_weighted_powers(waveform)
    hop_count = min(_HOPS_PER_GATING_BLOCK, len(hop_powers))
    powers = np.convolve(hop_powers, np.full(hop_count, 1 / hop_count), "valid")
    powers = powers[powers > _ABSOLUTE_GATE_POWER]
    if not len(powers) or not np.isfinite(hop_powers).all():
        return None
    powers = powers[powers > _RELATIVE_GATE_RATIO * powers.mean()]
    return _LOUDNESS_OFFSET_DB + 10 * math.log10(powers.mean())


def get_normalization_gain(loudness_lufs: float | None) -> float:
    """Return the gain in dB that brings `loudness_lufs` to TARGET_LUFS, up to MAX_GAIN_DB. Silence has no gain."""
    return 0.0 if loudness_lufs is None else min(TARGET_LUFS - loudness_lufs, MAX_GAIN_DB)


def _measure_weighted_powers(waveform: np.ndarray) -> np.ndarray:
    """Return the mean square of the K-weighted samples in each complete hop."""
    block_filter = _build_block_filter()
    hop_count = len(waveform) // _HOP_SAMPLES
    blocks = waveform[: hop_count * _HOP_SAMPLES].reshape(-1, _BLOCK_SAMPLES)
    responses = blocks @ block_filter.input_to_state_and_output
    states = np.zeros((_STATE_SIZE, len(blocks)), np.float32)  # before each block
    states[:, 1:] = responses[:-1, :_STATE_SIZE].T
    for step, transition in enumerate(block_filter.state_transitions):
        states[:, 1 << step :] += transition.T @ states[:, : -(1 << step)]
    outputs = states.T @ block_filter.state_to_output
    outputs += responses[:, _STATE_SIZE:]
    outputs = outputs.reshape(hop_count, -1)
    return np.vecdot(outputs, outputs) / outputs.shape[1]


@cache
def _build_block_filter() -> _BlockFilter:
    """Filter one block for each unit input sample and each unit initial state, in transposed direct form II."""
    basis = np.eye(_BLOCK_SAMPLES + _STATE_SIZE)
    samples, states = np.vsplit(basis, [_BLOCK_SAMPLES])
    for (numerator, denominator), state in zip(_design_biquads(), np.vsplit(states, 2)):
        for sample in samples:
            output = numerator[0] * sample + state[0]
            state[0] = numerator[1] * sample - denominator[1] * output + state[1]
            state[1] = numerator[2] * sample - denominator[2] * output
            sample[:] = output
    output_indices = np.arange(_OUTPUTS_PER_BLOCK) * _BLOCK_SAMPLES // _OUTPUTS_PER_BLOCK
    input_to_output, state_to_output = np.vsplit(samples[output_indices].T, [_BLOCK_SAMPLES])
    input_to_state, transition = np.vsplit(states.T, [_BLOCK_SAMPLES])
    transitions = [_to_float32(np.linalg.matrix_power(transition, 1 << step)) for step in range(_SCAN_STEP_COUNT)]
    return _BlockFilter(
        _to_float32(np.hstack([input_to_state, input_to_output])), _to_float32(state_to_output), transitions
    )


def _design_biquads() -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the numerator and the denominator of the shelf and of the high-pass filter."""
    shelf_numerator = _apply_bilinear_transform(
        _SHELF_FREQUENCY_HZ, _SHELF_HIGH_GAIN, _SHELF_BAND_GAIN / _SHELF_QUALITY_FACTOR
    )
    shelf_denominator = _apply_bilinear_transform(_SHELF_FREQUENCY_HZ, 1, 1 / _SHELF_QUALITY_FACTOR)
    high_pass_denominator = _apply_bilinear_transform(_HIGH_PASS_FREQUENCY_HZ, 1, 1 / _HIGH_PASS_QUALITY_FACTOR)
    return [
        (shelf_numerator / shelf_denominator[0], shelf_denominator / shelf_denominator[0]),
        (np.array([1, -2, 1]), high_pass_denominator / high_pass_denominator[0]),
    ]


def _apply_bilinear_transform(frequency_hz: float, quadratic: float, linear: float) -> np.ndarray:
    """Return the digital coefficients of `quadratic * s**2 + linear * s + 1`, with s in units of `frequency_hz`."""
    warp = math.tan(math.pi * frequency_hz / SAMPLE_RATE)
    return np.array(
        [quadratic + linear * warp + warp**2, 2 * (warp**2 - quadratic), quadratic - linear * warp + warp**2]
    )


def _to_float32(matrix: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.where(np.abs(matrix) < _NEGLIGIBLE_COEFFICIENT, 0, matrix), np.float32)
