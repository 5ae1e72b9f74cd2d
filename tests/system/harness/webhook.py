"""An admission or conversion webhook on loopback, for the API server to call."""

import json
import ssl
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

REFUSAL = "refused by the test webhook"


class _Refuser(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        uid = review.pop("request")["uid"]
        status = {"status": "Failure", "message": REFUSAL}
        field = "result" if review["kind"] == "ConversionReview" else "status"
        review["response"] = {"uid": uid, "allowed": False, field: status}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())

    def log_message(self, *args):
        pass


@contextmanager
def refusing_webhook(certificate, key):
    """Yields its port. It refuses everything, so seeing REFUSAL proves a verified handshake."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:
        pair = Path(folder, "pair.pem")
        pair.write_text(f"{certificate}\n{key}")
        context.load_cert_chain(pair)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Refuser) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
