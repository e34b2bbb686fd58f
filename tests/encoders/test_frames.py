import pytest

from tests.encoders.helpers import assert_features_close, generate_frames, load_encoder
from tests.simulated_gpu import CPU_FP32, SimulatedGpu


@pytest.mark.parametrize("runtime", [CPU_FP32, SimulatedGpu()], ids=["cpu", "gpu"])
def test_batch_of_mixed_frame_sizes_equals_one_clip_at_a_time(tiny_encoders, runtime):
    shapes = [(3, 240, 320), (1, 224, 224), (2, 48, 64), (4, 240, 320), (1, 48, 64)]
    clips = [generate_frames(*shape) for shape in shapes]
    batch_features = load_encoder("frames", tiny_encoders.frames, runtime)(clips)
    reference_encode = load_encoder("frames", tiny_encoders.frames)
    for clip, actual in zip(clips, batch_features, strict=True):
        (expected,) = reference_encode([clip])
        assert_features_close(actual, expected)
