import re
import threading
from http import HTTPStatus
from http.client import HTTPConnection
from queue import Queue
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import uvicorn
from playwright.sync_api import expect

import adfeat
import adfit
from adfit.web.access_token import generate_token, read_configured_token
from adfit.web.server import format_url

TIMEOUT_SECONDS = 60
CONFIGURED_TOKEN = "0123456789+/abcdef=="


@pytest.fixture(autouse=True)
def unset_token_variable(monkeypatch):
    monkeypatch.delenv("ADFIT_TOKEN", raising=False)


def run_server(model_directory, **arguments):
    """Yield the printed URL and its parts while `adfit.serve` runs in a thread, on loopback."""
    progress = adfeat.Progress()
    notes = []
    progress.note = notes.append
    servers = Queue()

    class RecordedServer(uvicorn.Server):
        def run(self, sockets):
            servers.put(self)
            super().run(sockets)

    arguments |= {"port": 0, "progress": progress}
    thread = threading.Thread(target=adfit.serve, args=[model_directory], kwargs=arguments, daemon=True)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delenv("ADFIT_TOKEN", raising=False)
        monkeypatch.setattr(uvicorn, "Server", RecordedServer)
        thread.start()
        server = servers.get(timeout=TIMEOUT_SECONDS)
    url = next(note for note in notes if note.startswith("Open")).split()[1]
    base_url, _, token = url.partition("#token=")
    yield SimpleNamespace(url=url, base_url=base_url, token=token, notes=notes)
    server.should_exit = True
    thread.join()


@pytest.fixture(scope="module")
def published_server(extracted_dataset):
    yield from run_server(extracted_dataset.model_directory, allow_host=["ads.example"])


@pytest.fixture
def configured_server(extracted_dataset):
    yield from run_server(extracted_dataset.model_directory, token=CONFIGURED_TOKEN)


def send_request(server, method, path, headers=None):
    """Return the status and the body. No request body is sent, whatever Content-Length states."""
    connection = HTTPConnection(urlsplit(server.url).netloc, timeout=TIMEOUT_SECONDS)
    connection.request(method, path, headers=headers or {})
    with connection.getresponse() as response:
        result = (response.status, response.read().decode())
    connection.close()
    return result


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "ads.example", "localhost.example"])
def test_host_other_than_loopback_gets_a_new_token(host):
    assert re.fullmatch(r"[\w-]{43}", generate_token(host, []))
    assert generate_token(host, []) != generate_token(host, [])


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "::1", "localhost"])
def test_loopback_gets_no_token(host):
    assert generate_token(host, []) is None


@pytest.mark.parametrize(
    ("host", "expected"),
    [("", "127.0.0.1"), ("0.0.0.0", "127.0.0.1"), ("::", "[::1]"), ("ads.example", "ads.example")],
)
def test_url_has_no_wildcard_address(host, expected):
    assert format_url(host, 80) == f"http://{expected}:80/"


def test_argument_overrides_the_environment_variable(monkeypatch):
    monkeypatch.setenv("ADFIT_TOKEN", "e" * 16)
    assert read_configured_token(None) == "e" * 16
    assert read_configured_token("a" * 16) == "a" * 16


@pytest.mark.parametrize("token", ["", "secret", "secret with spaces in it", "secret" + "あ" * 16])
def test_invalid_token_is_rejected_without_being_quoted(token):
    with pytest.raises(adfeat.AdeffectError, match="at least 16 characters") as error:
        adfit.serve("run", token=token)
    assert "secret" not in str(error.value)


def test_generated_token_without_a_receiver_is_an_error():
    with pytest.raises(adfeat.AdeffectError, match="ADFIT_TOKEN"):
        adfit.serve("run", allow_host=["ads.example"])


@pytest.mark.parametrize("path", ["/", "/api/model", "/api/progress/1", "/unknown"])
@pytest.mark.parametrize("authorization", ["", "Bearer ", "Bearer wrong", "Bearer é"])
def test_route_reveals_nothing_without_the_token(published_server, path, authorization):
    status, body = send_request(published_server, "GET", path, {"Authorization": authorization})
    assert status == HTTPStatus.UNAUTHORIZED
    assert not re.search("liking|食品", body)


@pytest.mark.parametrize("action", ["predict", "compare", "explain"])
def test_upload_without_the_token_is_rejected_before_its_body_arrives(published_server, action):
    headers = {"Content-Length": "1000", "Content-Type": "multipart/form-data; boundary=x"}
    status, _ = send_request(published_server, "POST", f"/api/{action}", headers)
    assert status == HTTPStatus.UNAUTHORIZED


def test_bearer_token_is_accepted_through_a_proxy(published_server):
    headers = {"Authorization": f"Bearer {published_server.token}", "Host": "ads.example", "X-Real-IP": "192.0.2.1"}
    status, body = send_request(published_server, "GET", "/api/model", headers)
    assert status == HTTPStatus.OK
    assert "liking" in body


def test_configured_token_applies_on_loopback_and_is_not_printed(configured_server):
    assert CONFIGURED_TOKEN not in "".join(configured_server.notes)
    assert send_request(configured_server, "GET", "/api/model")[0] == HTTPStatus.UNAUTHORIZED
    headers = {"X-Adfit-Token": CONFIGURED_TOKEN, "Authorization": "Basic cHJveHk6bG9naW4="}
    assert send_request(configured_server, "GET", "/api/model", headers)[0] == HTTPStatus.OK


def test_printed_link_scores_a_clip_with_the_token_in_no_url_or_referer(published_server, extracted_dataset, page):
    requests = []
    page.on("request", lambda request: requests.append(request))
    page.goto(published_server.url)
    expect(page.locator("#drop")).to_be_visible()
    assert page.url == published_server.base_url
    page.reload()
    page.wait_for_load_state("networkidle")
    page.set_input_files("#files", extracted_dataset.directory / "clips/000.mp4")
    page.click("#submit-button")
    expect(page.locator("#report")).to_contain_text("most similar past ads", timeout=1000 * TIMEOUT_SECONDS)
    for request in requests:
        assert published_server.token not in request.url + request.headers.get("referer", "")


def test_login_form_rejects_a_wrong_token_and_accepts_the_right_one(published_server, page):
    page.goto(f"{published_server.base_url}#token=wrong")
    expect(page.locator("#login-error")).to_be_visible()
    page.fill("#token", published_server.token)
    page.click("button")
    expect(page.locator("main")).to_contain_text("Predicts liking")
