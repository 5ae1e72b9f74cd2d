"""Calls a URL from several connections for some seconds, and prints how many replies were whole.

It runs in the pod of a Ray client, whose CA it verifies the server with.
"""

import argparse
import os
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

CONNECTIONS = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", type=urlsplit)
    parser.add_argument("size", type=int, help="that each reply must have")
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--reconnect", action="store_true", help="for each request")
    given = parser.parse_args()
    url, context = given.url, ssl.create_default_context(cafile=os.environ["RAY_TLS_CA_CERT"])
    end = time.monotonic() + given.seconds

    def call(_: int) -> int:
        connection, count = HTTPConnection(url.netloc), 0
        while True:
            if not connection.sock:
                connection.sock = socket.create_connection((url.hostname, url.port))
                connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if url.scheme == "https":
                    connection.sock = context.wrap_socket(
                        connection.sock, server_hostname=url.hostname
                    )
            connection.request("GET", f"/?{url.query}")
            reply = connection.getresponse()
            if (reply.status, len(reply.read())) != (200, given.size):
                raise SystemExit(f"{url.geturl()} gave a wrong reply, with status {reply.status}")
            if time.monotonic() > end:
                return count
            count += 1
            if given.reconnect:
                connection.close()

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        print(sum(pool.map(call, range(CONNECTIONS))))


if __name__ == "__main__":
    main()
