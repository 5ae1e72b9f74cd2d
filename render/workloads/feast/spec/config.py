"""What a feature_store.yaml says, and which one a server reads."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from render.manifests import reader
from render.manifests.containers import Environment
from render.manifests.index import Index
from render.manifests.resource import Json, Node
from render.manifests.text import decode
from render.problems import Failure
from render.workloads.feast.spec.names import CONFIG_FILE, split_address
from render.workloads.feast.spec.store import Server, Spec

_TYPE_KEYS = {"registry": "registry_type", "online_store": "type", "offline_store": "type"}
_OTHER_CONFIG = {"FEAST_FS_YAML_FILE_PATH", "FEATURE_STORE_YAML_BASE64", "FEATURE_REPO_DIR_ENV_VAR"}


@lru_cache(maxsize=2**13)  # render, survey and audit each read every config of an app
def read_config(data: bytes) -> Json:
    """Read a feature_store.yaml or a section of one. The result is shared, so do not edit it."""
    with suppress(Failure):
        match reader.documents(decode(data, CONFIG_FILE), CONFIG_FILE):
            case [reader.Document(dict() as config)]:
                return config
    return {}


def remote_stores(config: Json) -> Iterator[tuple[str, str, int | None, str]]:
    """Yield the section, host, port and certificate path of each remote store."""
    for section, selector in _TYPE_KEYS.items():
        store = config.get(section)
        if type(store) is dict and store.get(selector) == "remote":
            address = store.get("path") or f"{store.get('host')}:{store.get('port')}"
            yield section, *split_address(str(address)), str(store.get("cert") or "")


def names_other_config(server: Node, index: Index) -> bool:
    """Say whether a server's variables lead Feast to another config than its spec gives it."""
    return not _OTHER_CONFIG.isdisjoint(Environment(server, index).variables)


def may_ignore_spec(spec: Spec, server: Server, index: Index, *, is_operated: bool) -> bool:
    """Say whether a server may read a config of the user's, which lacks the spec's `authz`."""
    # Only an init container writes the operator's config. Without one, the image's is read.
    reads_image = not spec.has_init_containers if is_operated else spec.has_packaged_config
    return reads_image or names_other_config(server.config, index)
