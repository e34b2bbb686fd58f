import torch
import transformers

from tests.encoders.helpers import assert_features_close, generate_frames, load_encoder


def test_siglip_with_packed_layers_equals_transformers(tiny_encoders):
    frames = generate_frames(2)
    pixels = torch.from_numpy(frames).permute(0, 3, 1, 2) / 127.5 - 1
    model = transformers.SiglipVisionModel.from_pretrained(tiny_encoders.frames).requires_grad_(False)
    (actual,) = load_encoder("frames", tiny_encoders.frames)([frames])
    assert_features_close(actual, model(pixel_values=pixels).pooler_output)
