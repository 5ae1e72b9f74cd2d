"""Give Java the bundle as a PKCS#12 trust store, without touching any option of the user's."""

import base64
import re
from collections.abc import Iterator
from functools import lru_cache

from render import annotations, codes
from render.connections.joined import JAVA_OPTION
from render.context import Context
from render.managed import Owner
from render.manifests.containers import Environment, Mounts, volumes_of
from render.manifests.index import Index
from render.manifests.pods import add_items
from render.manifests.resource import Node
from render.pki import pem, pkcs12
from render.problems import Problems
from render.steps.trust.bundle import CONFIG_MAP_LIMIT, is_large

# Not JAVA_TOOL_OPTIONS: ours would replace one that the image sets, and no manifest shows that.
# A JVM reads these as well. Every version knows the first, and 9 and later know the second.
_VARIABLES = ("_JAVA_OPTIONS", "JDK_JAVA_OPTIONS")
_OWN_STORE = "javax.net.ssl.trustStore="
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)  # a stock jvm.options has the option in one


def publish_store(name: str, bundle: str, owner: Owner, ctx: Context, *, shared: bool) -> str:
    """Make the ConfigMap with the trust store of the bundle `name`, and return its name."""
    store, name = _encoded(bundle), f"{name}-java"
    if len(store) * 3 // 4 > CONFIG_MAP_LIMIT:
        message = "needs a Java trust store of more than 1 MiB, where a ConfigMap ends"
        ctx.problems.add(
            codes.LIMIT, owner.at, message, "Remove sources, or set trust.java: false."
        )
    elif is_large(store) and not is_large(bundle):
        message = "gets a Java trust store that needs server-side apply"
        remedy = "Argo CD is told so. Give kubectl apply --server-side."
        ctx.problems.add(codes.LARGE_OBJECT, owner.at, message, remedy)
    context = {"name": name, "store": store, "large": is_large(store)}
    ctx.managed.emit(owner, "trust/java-store", shared=shared, **context)
    return name


@lru_cache(maxsize=8)  # the apps of a repository mostly share one bundle
def _encoded(bundle: str) -> str:
    return base64.b64encode(pkcs12.trust_store(pem.certificates_in(bundle.encode()))).decode()


def point_to_store(container: Node, pod: Node, index: Index, problems: Problems) -> None:
    """Set a variable that the container leaves free, unless it names a trust store itself.

    `pod` is the field that has its `volumes`.
    """
    read = Environment(container, index)
    given = [(each.at, each.revealed or "") for each in read.variables.values()]
    given += read.command_line
    if any(JAVA_OPTION in text for _, text in given):
        return
    given += [(container["source"], container["source"].text), *_files(container, pod, index)]
    own = next((at for at, text in given if _names_own_store(text)), None)
    free = next((name for name in _VARIABLES if name not in read.variables), None)
    if own:
        message = "names a Java trust store, so Java does not use tls-render's"
        is_asked = container.resource.annotation(annotations.TRUST).text == "true"
        ask = "" if is_asked else f', with {annotations.TRUST}: "true"'
        remedy = f"Move its CAs into trust.sources{ask}, and remove it."
        problems.add(codes.BUNDLE_IGNORED, own, message, remedy)
    elif free:
        add_items(container, "env", {"env": [{"name": free, "value": JAVA_OPTION}]}, problems)
    else:
        message = f"sets {' and '.join(_VARIABLES)}, so Java is not told of the trust store"
        problems.add(codes.BUNDLE_IGNORED, container, message, f"Add {JAVA_OPTION} to one of them.")


def _names_own_store(text: str) -> bool:
    return _OWN_STORE in text and _OWN_STORE in _COMMENT.sub("", text.replace(JAVA_OPTION, ""))


def _files(container: Node, pod: Node, index: Index) -> Iterator[tuple[Node, str]]:
    """Yield the text of each file that a container mounts, such as a script, after its mount."""
    for at, volume in Mounts(container, volumes_of(pod, index)):
        for ref, source in volume.sources:
            holder = index.find_generated(ref.kind, ref.namespace, ref.name)
            if not holder or annotations.is_ours(holder):
                continue
            paths = {item["path"].text: item["key"].text for item in source["items"]}
            for path, key in (paths or {key: key for key in holder.file_names()}).items():
                if f"{path}/".startswith(f"{at['subPath'].text}/".lstrip("/")):
                    yield at, holder.file(key).decode(errors="replace")
