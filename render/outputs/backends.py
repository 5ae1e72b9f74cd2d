"""The ways of writing our Secrets, by their name in `spec.secrets`."""

from typing import NamedTuple


class Backend(NamedTuple):
    """Where one way is implemented, and what others must know without importing it."""

    writer: str  # "module:attribute" of a `secrets.Writer`
    writes_plaintext: bool = False
    needs_folder: bool = False  # its output is random, and stable only beside the last one
    needs_sealing_cert: bool = False


BACKENDS = {
    "inline": Backend("render.outputs.secrets:inline", writes_plaintext=True),
    "sealed": Backend("render.outputs.sealed:seal", needs_folder=True, needs_sealing_cert=True),
    "omit": Backend("render.outputs.secrets:omit"),
}
