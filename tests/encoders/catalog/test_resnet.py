import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import load_file
from torchvision.transforms.functional import normalize, resize

import adfeat
from adfeat.encoders.autodetect import choose_runtime
from adfeat.encoders.hub import download_snapshot
from tests.encoders.helpers import assert_features_close, generate_frames, load_encoder
from tests.helpers import compute_cosine
from tests.media.timecoded import decode_file

HUB_NAME = "timm/resnet50.tv_in1k"


@torch.no_grad()
def encode_with_torchvision(directory, frames):
    model = torchvision.models.resnet50().eval()
    model.load_state_dict(load_file(directory / "model.safetensors"))
    model.fc = torch.nn.Identity()
    pixels = resize(torch.from_numpy(frames).permute(0, 3, 1, 2) / 255, [224, 224])
    return model(normalize(pixels, mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]))


def test_fused_resnet_equals_torchvision(resnet_directory):
    frames = generate_frames(7)
    actual = np.concatenate(load_encoder("frames", resnet_directory)([frames[:6], frames[6:]]))
    assert_features_close(actual, encode_with_torchvision(resnet_directory, frames), atol=1e-4)


@pytest.mark.hub(HUB_NAME)
@pytest.mark.parametrize(("precision", "min_cosine"), [("auto", 0.995), ("int8", 0.97)])
def test_pretrained_resnet_in_reduced_precision_approximates_torchvision(precision, min_cosine):
    demo_directory = adfeat.make_demo("demo", ads=1).parent
    frames = decode_file(demo_directory / "clips/cut-b.mp4").frames[4:9]
    encode = load_encoder("frames", "resnet", choose_runtime("cpu", precision), int8=precision == "int8")
    (actual,) = encode([frames])
    expected = encode_with_torchvision(download_snapshot(HUB_NAME), frames)
    assert compute_cosine(actual, expected).min() > min_cosine
