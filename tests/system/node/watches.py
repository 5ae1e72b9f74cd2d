"""Tells which kinds of object have changed. Polling for that would cost a tenth of a core."""

import select
import ssl


class Watches:
    """Holds a watch on the API server for each kind, which is a pair of API version and name."""

    def __init__(self, api, kinds):
        self._api = api
        self._streams = {self._open(kind): kind for kind in kinds}

    def changed(self, timeout):
        """Return the kinds that have changed since the last call. Wait for one, if none has."""
        found = set()
        for stream in select.select(self._streams, [], [], timeout)[0]:
            found.add(kind := self._streams[stream])
            if not _drain(stream):  # The server ends each watch after a while.
                self._streams[self._open(kind)] = self._streams.pop(stream)
                stream.close()
        return found

    def close(self):
        for stream in self._streams:
            stream.close()

    def _open(self, kind):
        stream = self._api.watch(*kind)
        stream.setblocking(False)
        return stream


def _drain(stream):
    """Drop what has arrived, and return whether the stream is still open."""
    try:
        while stream.recv(1 << 16):
            pass
    except OSError as error:
        return isinstance(error, ssl.SSLWantReadError)
    return False
