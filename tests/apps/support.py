"""A repository of apps in a folder, each built on its own."""

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from tests.ray.specs import client
from tests.support import TODAY, config, dump, load, run

NOW = ("--now", str(TODAY))


class Repository:
    def __init__(self, root):
        self.root = root

    def app(self, name, *objects, **spec):
        """Write an app, by default for the namespace of its name. Returns its folder."""
        folder = self.root / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "tls-render.yaml").write_text(dump(config(**{"namespace": name} | spec)))
        (folder / "app.yaml").write_text(dump(*objects))
        return folder

    def run(self, *arguments, **options):
        return run(*arguments, *NOW, cwd=self.root, **options)

    def build(self, name, *arguments, **options):
        done = self.run("build", name, *arguments, **options)
        return load(done.stdout, done.stderr)

    def errors(self, name, *arguments, **options):
        done = self.run("build", name, *arguments, code=1, **options)
        assert not done.stdout
        return done.stderr


def feast_client(target="ml/demo", name="notebook", **container):
    workload = client(name=name, **container)
    workload["metadata"]["annotations"] = {"tls-render.dev/feast-client": target}
    return workload


def from_namespace(name, **labels):
    """A NetworkPolicy peer."""
    peer = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}
    return peer | ({"podSelector": {"matchLabels": labels}} if labels else {})


def admitting(*namespaces):
    """Feast settings under which a store's policy admits the apps in these namespaces."""
    return {"peers": [from_namespace(name) for name in namespaces]}


def is_signed(leaf_pem, roots_pem):
    leaf = x509.load_pem_x509_certificate(leaf_pem)
    for root in x509.load_pem_x509_certificates(roots_pem):
        try:
            leaf.verify_directly_issued_by(root)
        except (InvalidSignature, ValueError):
            continue
        return True
    return False
