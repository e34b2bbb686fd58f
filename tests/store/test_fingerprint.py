import json
from dataclasses import replace

import pytest

from adfeat.encoders.registry import list_specs
from adfeat.store.fingerprint import FINGERPRINT_SCHEMA, Fingerprint

REVISION = "0123456789abcdef0123456789abcdef01234567"
# The names of shard directories in existing caches, by encoder name and int8. Never update these values: a different
# digest makes every cache and saved model lose its features.
FORMAT_1_DIGESTS = {
    ("resnet", False): "59172f75ccd5776a",
    ("resnet", True): "d7a17e84117e1fad",
    ("siglip", False): "35ff7dcab83af219",
    ("soundnet", False): "b5efd387842cea09",
    ("whisper", False): "5c8f6cfd152ec0cc",
    ("cls", False): "e6d0ff1c032485a3",
    ("mean", False): "518bf06c4ef1ce96",
}


def create_fingerprint(kind, preprocessing_version=1, int8=False):
    return Fingerprint(kind, "org/model", REVISION, preprocessing_version, int8)


@pytest.mark.parametrize(("kind", "int8"), FORMAT_1_DIGESTS)
def test_digest_of_each_catalog_encoder_equals_its_format_1_value(kind, int8):
    (spec,) = [spec for spec in list_specs() if spec.name == kind]
    assert create_fingerprint(kind, spec.preprocessing_version, int8).digest == FORMAT_1_DIGESTS[kind, int8]


def test_digest_is_independent_of_the_source():
    fingerprint = replace(create_fingerprint("resnet"), source="/moved/weights")
    assert fingerprint.digest == FORMAT_1_DIGESTS["resnet", False]


@pytest.mark.parametrize("kind", ["resnet", "new encoder"])
def test_each_preprocessing_version_has_its_own_digest(kind):
    versions = [1, 2, 3]
    assert len({create_fingerprint(kind, version).digest for version in versions}) == len(versions)


@pytest.mark.parametrize("preprocessing_version", [1, 2])
@pytest.mark.parametrize(("kind", "int8"), [("resnet", False), ("resnet", True), ("new encoder", False)])
def test_fingerprint_round_trips_through_json(kind, int8, preprocessing_version):
    fingerprint = create_fingerprint(kind, preprocessing_version, int8)
    content = json.dumps(FINGERPRINT_SCHEMA.dump(fingerprint))
    assert FINGERPRINT_SCHEMA.load(json.loads(content)) == fingerprint
