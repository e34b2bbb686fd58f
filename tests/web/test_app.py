import json
from http import HTTPStatus
from urllib.error import HTTPError

import pytest

import adfit
from bench.upload import NO_PROXY_OPENER, build_upload_request


def post_clips(server, action, clips, headers=None, **fields):
    """Return the status and the JSON body. `clips` are (filename, content), and each field is a list of values."""
    request = build_upload_request(f"{server.url}api/{action}", clips, **fields)
    for name, value in (headers or {}).items():
        request.add_header(name, value)
    try:
        with NO_PROXY_OPENER.open(request) as response:
            return response.status, json.load(response)
    except HTTPError as error:
        return error.code, json.load(error)


@pytest.fixture
def clip_path(extracted_dataset):
    return extracted_dataset.directory / "clips/000.mp4"


@pytest.fixture
def clip(clip_path):
    return ("a.mp4", clip_path.read_bytes())


def test_server_listens_on_loopback_by_default(server):
    assert server.url.startswith("http://127.0.0.1:")


def test_predict_response_keys(server, clip):
    _, body = post_clips(server, "predict", [clip])
    assert body.keys() == {"ads", "synthetic", "ids"}
    assert body["ads"]["a"].keys() == {"scores", "missing", "unusual", "adjustments"}
    assert body["ads"]["a"]["scores"]["liking"].keys() == {"score", "low", "high", "percentile", "category_percentile"}


def test_compare_gives_the_scores_of_the_python_api(server, extracted_dataset, clip, clip_path):
    status, body = post_clips(server, "compare", [clip, clip], grp=["40", "1,000"], category=["食品"])
    expected = adfit.predict(extracted_dataset.model_directory, clip_path, settings={"grp": 40, "category": "食品"})
    assert status == HTTPStatus.OK
    comparison = body["targets"]["liking"]
    assert comparison["winner"] == "a (2)"
    assert comparison["ads"]["a"]["score"] == pytest.approx(expected.table.liking[0], abs=1e-3)


def test_explain_returns_an_attention_weight_for_each_frame(server, clip):
    _, body = post_clips(server, "explain", [clip])
    assert len(body["ads"]["a"]["alpha"]) == 15


def test_ids_are_unique_filenames_without_directories(server, clip, clip_path):
    _, body = post_clips(server, "predict", [("../a.mp4", clip_path.read_bytes()), clip])
    assert body["ids"] == ["a", "a (2)"]


@pytest.mark.parametrize("action", ["predict", "compare", "explain"])
def test_uploads_are_deleted_after_the_request(server, clip, action):
    status, _ = post_clips(server, action, [clip, clip])
    assert status == HTTPStatus.OK
    assert not list(server.temporary_directory.glob("adfit-*"))


@pytest.fixture
def assert_upload_rejected(server, clip):
    """Return a function that checks the error response, and that the server still scores a valid clip."""

    def assert_rejected(clips, expected_message, **fields):
        status, body = post_clips(server, "predict", clips, **fields)
        assert status == HTTPStatus.UNPROCESSABLE_ENTITY
        assert expected_message in body["detail"]
        next_status, _ = post_clips(server, "predict", [clip])
        assert next_status == HTTPStatus.OK

    return assert_rejected


def test_playlist_is_rejected(assert_upload_rejected, clip_path):
    playlist = f"ffconcat version 1.0\nfile {clip_path}\n".encode()
    assert_upload_rejected([("list.ffconcat", playlist)], "list cannot be scored: it is not a video")


def test_empty_file_is_rejected(assert_upload_rejected):
    assert_upload_rejected([("a.mp4", b"")], "empty")


def test_invalid_number_is_rejected(assert_upload_rejected, clip):
    assert_upload_rejected([clip], '"lots" is not a number', grp=["lots"])


def test_video_field_is_rejected(assert_upload_rejected, clip):
    assert_upload_rejected([clip], 'no input "video"', video=["other.mp4"])


def test_form_without_clips_is_rejected(assert_upload_rejected):
    assert_upload_rejected([], "one or more files", grp=["1"])


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Host": "other.example"}, HTTPStatus.BAD_REQUEST),
        ({"Origin": "http://other.example"}, HTTPStatus.FORBIDDEN),
        ({"Origin": "null"}, HTTPStatus.FORBIDDEN),
        ({"X-Forwarded-For": "192.0.2.1"}, HTTPStatus.FORBIDDEN),
        ({"Host": "192.0.2.1"}, HTTPStatus.FORBIDDEN),
        ({"Content-Length": "2000000"}, HTTPStatus.REQUEST_ENTITY_TOO_LARGE),
    ],
)
def test_cross_site_forwarded_or_oversized_request_is_rejected(server, headers, expected_status):
    status, _ = post_clips(server, "predict", [("a.mp4", b"x")], headers)
    assert status == expected_status
