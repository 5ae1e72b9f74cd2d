"""What becomes of the Secrets that we derive: written inline, left out, or sealed."""

from collections.abc import Callable
from pkgutil import resolve_name

from render import annotations, codes
from render.config.backends import SECRET_WRITERS
from render.manifests.resource import Resource
from render.pipeline import Rendered
from render.problems import Place, failure

Stored = Callable[[Resource], Resource | None]  # what the last run wrote under an object's name
Writer = Callable[[Rendered, Stored], list[Resource]]  # all the objects to write


def holds_key(resource: Resource) -> bool:
    """Return whether this is a Secret that we derived, or a user's with a private key in it."""
    if not resource.is_a("", "Secret"):
        return False
    if annotations.is_ours(resource):
        return True
    return any(b"PRIVATE KEY" in data for data in resource.files().values())


def written(rendered: Rendered, stored: Stored | None = None) -> list[Resource]:
    """Return the objects to write, as `spec.secrets` asks. A stream has nothing `stored`."""
    backend = SECRET_WRITERS[rendered.settings.secrets]
    if backend.needs_folder and not stored:
        raise failure(
            codes.CONFLICTING_SETTINGS,
            rendered.settings.at["secrets"],
            "sealing is random, so the output would change at every render",
            "Commit the result of `tls-render build --out DIR`, which keeps unchanged ciphertext.",
        )
    write: Writer = resolve_name(backend.writer)
    return _not_empty(write(rendered, stored or (lambda _: None)))


def only_ours(rendered: Rendered) -> list[Resource]:
    """Return the Secrets that we derived, in plaintext whatever `spec.secrets` says."""
    return _not_empty(list(filter(annotations.is_our_secret, rendered.resources)))


def inline(rendered: Rendered, stored: Stored) -> list[Resource]:
    """Return every object, with our Secrets as they are."""
    return rendered.resources


def omit(rendered: Rendered, stored: Stored) -> list[Resource]:
    """Return every object but our Secrets."""
    return [each for each in rendered.resources if not annotations.is_our_secret(each)]


def _not_empty(resources: list[Resource]) -> list[Resource]:
    if not resources:
        raise failure(
            codes.EMPTY_INPUT,
            Place(),
            "there is nothing to write",
            "Check the input and spec.secrets.",
        )
    return resources
