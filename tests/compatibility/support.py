"""What a later release must keep. Pod templates, annotations and messages are free to change."""

import re

import yaml

TRUST = {"sources": [{"ownRoot": True}, {"publicRoots": False}]}
OPENSHIFT = {"platform": "openshift", "ingressDomain": "apps.example.com"}
CONFIGS = {
    "local": {"issuer": {"trustDomain": "prod"}, "trust": TRUST, "ray": {"tokenAuth": True}},
    "openshift": OPENSHIFT | {"trust": {"sources": [{"openshift": True}]}},
    "cert-manager": OPENSHIFT | {"issuer": {"type": "cert-manager"}},
    "operator": {"feast": {"mode": "operator"}, "proxy": {"https": "http://proxy.example:3128"}},
}
# If one of these changes, cert-manager or service-ca issues another key or certificate.
_REQUEST = ("secretName", "commonName", "dnsNames", "issuerRef", "privateKey", "isCA", "usages")
_SERVICE_CA = "service.beta.openshift.io/serving-cert-secret-name"


# What a store now gets only on request. CHANGELOG.md says how to ask.
_ON_REQUEST = re.compile(r"CronJob/.*/feast-.*|Route/.*/feast-.*-ui|.*/feast-.*-cronjob")


def load(text):
    return list(filter(None, yaml.load_all(text, yaml.CSafeLoader)))


def load_folder(folder):
    files = set(folder.iterdir()) - {folder / "kustomization.yaml"}
    return [each for file in files for each in load(file.read_text(encoding="utf-8"))]


def name_of(resource):
    metadata = resource["metadata"]
    # The release left the app's namespace out of the objects that it did not edit.
    return f"{resource['kind']}/{metadata.get('namespace', 'ml')}/{metadata['name']}"


def keys_in(resources):
    """Each key, token, certificate, ciphertext and request for a certificate, by its place."""
    return {
        f"{name_of(resource)} {field}": value
        for resource in resources
        for field, value in _keys_of(resource).items()
    }


def _keys_of(resource):
    match resource:
        case {"kind": "Secret", "data": data}:
            return data
        case {"kind": "SealedSecret", "spec": spec}:
            return spec["encryptedData"]
        case {"kind": "ConfigMap", "data": data}:
            return {key: text for key, text in data.items() if "BEGIN CERTIFICATE" in text}
        case {"kind": "Certificate", "spec": spec}:
            return {field: spec.get(field) for field in _REQUEST}
        case {"kind": "Service", "metadata": {"annotations": annotations}}:
            return {key: value for key, value in annotations.items() if key == _SERVICE_CA}
        case {"webhooks": webhooks}:
            return {each["name"]: each["clientConfig"].get("caBundle") for each in webhooks}
    return {}


def changed_keys(old, new):
    """The places in `old` that `new` has lost, or fills with something else."""
    before, after = keys_in(old), keys_in(new)
    assert before, "there is nothing to compare"
    return [place for place, value in before.items() if after.get(place) != value]


def assert_kept(old, new):
    """`new` has every object of `old`, once, with the same keys and certificates."""
    names = [name_of(each) for each in new]
    wanted = (name for name in map(name_of, old) if not _ON_REQUEST.fullmatch(name))
    assert [name for name in wanted if names.count(name) != 1] == []
    assert changed_keys(old, new) == []
