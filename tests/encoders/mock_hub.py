"""The part of the Hugging Face hub's HTTP API that a download uses, served on loopback."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT_HASH = "0123456789abcdef0123456789abcdef01234567"

_SHUTDOWN_POLL_SECONDS = 0.01
_API_ROUTE = re.compile(r"/api/models/(?P<model>[^/]+/[^/]+)(?P<tree>/tree)?(/.*)?")
_FILE_ROUTE = re.compile(r"/(?P<model>[^/]+/[^/]+)/resolve/[^/]+/(?P<filename>.+)")


class MockHub(ThreadingHTTPServer):
    def __init__(self, filenames_by_model, contents=None):
        """`contents` holds bytes by (model name, filename), for the files whose content matters."""
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.filenames_by_model = filenames_by_model
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.requested_paths = []
        self.user_agents = set()
        self._contents = contents or {}

    def get_content(self, model_name, filename):
        return self._contents.get((model_name, filename)) or get_file_content(model_name, filename)


@contextmanager
def serve_mock_hub(filenames_by_model, contents=None):
    with MockHub(filenames_by_model, contents) as server:
        thread = threading.Thread(target=server.serve_forever, args=[_SHUTDOWN_POLL_SECONDS])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def get_file_content(model_name, filename):
    return json.dumps({"file": f"{filename} of {model_name}"}).encode()


def _hash_content(content):
    return hashlib.sha1(content).hexdigest()


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.requested_paths.append(path)
        self.server.user_agents.add(self.headers["User-Agent"])
        route = _API_ROUTE.fullmatch(path) or _FILE_ROUTE.fullmatch(path)
        if not route or route["model"] not in self.server.filenames_by_model:
            self._send_content(b"", HTTPStatus.NOT_FOUND, error_code="RepoNotFound")
        elif route.re is _API_ROUTE:
            self._send_listing(route["model"], is_tree=bool(route["tree"]))
        elif route["filename"] in self.server.filenames_by_model[route["model"]]:
            self._send_content(self.server.get_content(route["model"], route["filename"]))
        else:
            self._send_content(b"", HTTPStatus.NOT_FOUND, error_code="EntryNotFound")

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        """Print no access log."""

    def _send_listing(self, model_name, is_tree):
        """Send the file tree, or else the model information, from which earlier clients read the file names."""
        filenames = self.server.filenames_by_model[model_name]
        if is_tree:
            listing = []
            for filename in filenames:
                content = self.server.get_content(model_name, filename)
                listing.append({"type": "file", "path": filename, "size": len(content), "oid": _hash_content(content)})
        else:
            listing = {"id": model_name, "sha": COMMIT_HASH, "siblings": [{"rfilename": name} for name in filenames]}
        self._send_content(json.dumps(listing).encode())

    def _send_content(self, content, status=HTTPStatus.OK, error_code=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("X-Repo-Commit", COMMIT_HASH)
        if error_code:
            self.send_header("X-Error-Code", error_code)
        else:
            self.send_header("ETag", f'"{_hash_content(content)}"')
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)
