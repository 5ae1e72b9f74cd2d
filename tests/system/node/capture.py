"""A packet capture of the pods' links."""

import socket
import struct
import threading
from collections import defaultdict

ETH_P_ALL, ETH_P_IP, TCP = 3, 0x0800, 6
SO_RCVBUFFORCE, SOL_PACKET, PACKET_STATISTICS = 33, 263, 6


class Capture:
    """A context manager that records all that pods send each other, by TCP stream over IPv4.

    with Capture(node) as capture: ...
    assert capture.ports_that_carried(b"secret") == set()
    """

    def __init__(self, node):
        with node.machine.entered():
            self._socket = socket.socket(
                socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ETH_P_ALL)
            )
        self._socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 256 << 20)
        self._socket.settimeout(0.05)
        self._streams = defaultdict(bytearray)
        self._closing = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)

    def __enter__(self):
        self._reader.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._reader.join()
        with self._socket:
            counts = self._socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8)
        assert struct.unpack("II", counts)[1] == 0, "the capture lost packets"

    def ports_that_carried(self, data):
        """The destination port of each stream that holds these bytes. None is other traffic."""
        return {key[-1] for key, stream in self._streams.items() if data in stream}

    def bytes_to(self, port):
        return sum(len(stream) for key, stream in self._streams.items() if key[-1] == port)

    def _read(self):
        while True:
            try:
                packet, (link, protocol, direction, *_) = self._socket.recvfrom(1 << 17)
            except TimeoutError:
                if self._closing.is_set():
                    return
                continue
            if direction == socket.PACKET_OUTGOING:  # Seen already, as it left its pod.
                continue
            if not link.startswith("veth"):  # The bridge's copy, or the node's talk with itself.
                continue
            if protocol == ETH_P_IP and packet[9] == TCP:
                segment = packet[(packet[0] & 15) * 4 :]
                key = link, packet[12:20], *struct.unpack_from("!HH", segment)
                self._streams[key] += segment[(segment[12] >> 4) * 4 :]
            else:
                self._streams[link, None] += packet
