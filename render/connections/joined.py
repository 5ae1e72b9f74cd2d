"""The bundle that our init container joins when a pod starts, read from the parts that it takes."""

from render.connections.catalog import Container
from render.connections.certificates import CertificateFile

BUNDLE_PATH = "/etc/tls-render/trust/ca-bundle.crt"
JAVA_OPTION = "-Djavax.net.ssl.trustStore=/etc/tls-render/java/truststore.p12"
OUR_VOLUMES = ("tls-render-trust", "tls-render-java")
_JOINER, _PARTS = "join-ca-bundles", "tls-render-trust-parts"


def lone_ca(container: Container) -> CertificateFile | None:
    """Return the CA that stands alone in the bundle's place, in a pod that can't join any."""
    if container.value_of("SSL_CERT_FILE") == BUNDLE_PATH:
        return None
    found = container.mounts.holding(BUNDLE_PATH)
    return container.read(BUNDLE_PATH) if found and found[0].at.name == OUR_VOLUMES[0] else None


def joined_parts(container: Container, path: str) -> list[CertificateFile]:
    """Return the files that are joined at this path. Any other path has none."""
    found = container.mounts.holding(path)
    if not found or found[0].at.name != OUR_VOLUMES[0]:
        return []
    catalog = container.catalog
    joiners = (each for each in catalog.containers_of(container.template) if each.name == _JOINER)
    files = (file for each in joiners for file in each.files())
    return [catalog.read(ref) for mount, ref in files if mount.name == _PARTS]
