"""Correcting a stereo pair whose channels have opposite polarity, so that they do not cancel in the downmix."""

from collections.abc import Callable, Sequence

import numpy as np

_SCREENING_STRIDE = 61  # samples; a prime does not divide a line-up tone's period
_BLOCK_SAMPLES = 80 * _SCREENING_STRIDE  # about 0.1 s
_MIN_BLOCK_POWER = 10 ** (-60 / 10)  # -60 dBFS
_MIN_CANCELING_CORRELATION = 0.5  # in magnitude; the downmix then loses at least 6 dB
_MIN_OUT_OF_PHASE_FRACTION = 0.25  # of the audible blocks without line-up tone


def correct_polarity(
    left_chunks: Sequence[np.ndarray], right_chunks: Sequence[np.ndarray], count_line_up_samples: Callable[[], int]
) -> bool:
    """Invert the right channel in place where it would cancel the left, and return whether it was changed.

    Wide stereo, in which only a few blocks are out of phase, is not changed.
    """
    for stride in (_SCREENING_STRIDE, 1):  # a subsample clears nearly all clips, but is subject to aliasing
        correlations = _measure_block_correlations(left_chunks, right_chunks, stride)
        out_of_phase_count = (correlations < -_MIN_CANCELING_CORRELATION).sum()
        if not out_of_phase_count:
            return False
        programme_block_count = max(0, np.isfinite(correlations).sum() - count_line_up_samples() // _BLOCK_SAMPLES)
        if out_of_phase_count <= _MIN_OUT_OF_PHASE_FRACTION * programme_block_count:
            return False
    # A block that cancels in neither polarity takes the polarity of the nearest block that does.
    decided_indices = np.flatnonzero(np.abs(correlations) > _MIN_CANCELING_CORRELATION)
    decided_signs = np.sign(correlations[decided_indices])
    offset = 0
    for chunk in right_chunks:
        block_indices = np.arange(offset, offset + len(chunk)) // _BLOCK_SAMPLES
        chunk[np.interp(block_indices, decided_indices, decided_signs) < 0] *= -1
        offset += len(chunk)
    return True


def _measure_block_correlations(
    left_chunks: Sequence[np.ndarray], right_chunks: Sequence[np.ndarray], stride: int
) -> np.ndarray:
    """Return 2·ΣLR / (ΣL² + ΣR²) for each block: 1 for equal channels, -1 for opposite ones, and NaN for silence."""
    left = _subsample_chunks(left_chunks, stride)
    right = _subsample_chunks(right_chunks, stride)
    sample_count = min(len(left), len(right))
    left = left[:sample_count]
    right = right[:sample_count]
    block_length = _BLOCK_SAMPLES // stride
    block_starts = np.arange(0, sample_count, block_length)
    energies = np.add.reduceat(left**2 + right**2, block_starts) / 2
    energies[energies < _MIN_BLOCK_POWER * block_length] = np.nan
    return np.add.reduceat(left * right, block_starts) / energies


def _subsample_chunks(chunks: Sequence[np.ndarray], stride: int) -> np.ndarray:
    subsamples = []
    offset = 0
    for chunk in chunks:
        subsamples.append(chunk[-offset % stride :: stride])
        offset += len(chunk)
    return np.concatenate(subsamples)
