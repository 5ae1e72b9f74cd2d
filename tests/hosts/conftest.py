import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.hosts.support import CANARY, Sidecar
from tests.support import dump


@pytest.fixture
def sidecar(tmp_path):
    return Sidecar(tmp_path / "pod")


@pytest.fixture
def repo(tmp_path):
    return tmp_path / "repo"


@pytest.fixture
def server():
    """The URL of a loopback server, and the requests that it gets."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(dump(CANARY).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}/it.yaml", requests
        listening.shutdown()
