"""From sources to one bundle."""

import base64
import ssl
from datetime import date

import certifi
import pytest
from cryptography import x509
from hypothesis import given
from hypothesis import strategies as st

from tests.support import errors, placed, render, secret_file
from tests.system.harness.certs import self_signed, signed_by
from tests.system.harness.manifests import service
from tests.trust.support import (
    BUNDLE,
    CORP,
    CORP_KEY,
    LAB,
    bulky,
    bundle_of,
    hash_of,
    only,
    workload,
)

SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
pytestmark = pytest.mark.filterwarnings("ignore:Parsed a serial number")


def config_map(name="cas", namespace="ml", **fields):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **fields}


def certificates(text):
    return set(x509.load_pem_x509_certificates(text.encode()))


@pytest.mark.parametrize(
    "sources",
    [
        [{"file": "cas/corp.CRT"}, {"file": "cas/more/lab.der"}],
        [{"folder": "cas"}],
        [{"configMap": "cas"}],
        [{"configMap": "ml/cas", "key": "corp"}, LAB],
    ],
)
def test_each_kind_of_source(tmp_path, sources):
    der = ssl.PEM_cert_to_DER_cert(LAB)
    (tmp_path / "cas/more").mkdir(parents=True)
    (tmp_path / "cas/corp.CRT").write_text(CORP)
    (tmp_path / "cas/README.md").write_text("Ask the security team.")
    (tmp_path / "cas/more/lab.der").write_bytes(der)
    binary = {"lab": base64.b64encode(der).decode()}
    holder = config_map(data={"corp": CORP, "yours": "\n"}, binaryData=binary)
    objects = render(workload(), holder, trust=only(*sources), base=tmp_path)
    assert certificates(bundle_of(objects)) == certificates(CORP + LAB)
    assert objects.one("ConfigMap", "cas") == holder
    assert not objects.warnings


@pytest.mark.parametrize(("name", "namespace"), [("cas", "other"), ("cas-5h2kt4m99b", "ml")])
def test_a_config_map_is_found_elsewhere_and_under_its_kustomize_hash(name, namespace):
    holder = config_map(name, namespace, data={"corp": CORP, "lab": LAB})
    objects = render(workload(), holder, trust=only({"configMap": "cas", "key": "lab"}))
    assert bundle_of(objects) == LAB


@given(
    st.lists(st.sampled_from([CORP, LAB]), max_size=3).flatmap(
        lambda more: st.permutations([CORP, LAB, *more])
    ),
    st.sampled_from(["", "\n", "\ufeff", "subject=CN = corp\n"]),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(1, 5),
)
def test_only_the_set_of_certificates_matters(blocks, between, line_end, per_source):
    blocks = [between + each.strip().replace("\n", line_end) for each in blocks]
    sources = ["".join(blocks[at : at + per_source]) for at in range(0, len(blocks), per_source)]
    expected = render(workload(), trust=only(CORP, LAB))
    assert render(workload(), trust=only(*sources)).text == expected.text


@pytest.mark.parametrize(
    ("more", "has_public"),
    [
        ([], True),
        ([{"publicRoots": True}], True),
        ([{"publicRoots": False}], False),
        ([{"openshift": True}], False),  # which brings its own
        ([{"openshift": True}, {"publicRoots": True}], True),
    ],
)
def test_public_roots_go_only_when_asked(more, has_public):
    objects = render(workload(), trust={"sources": [{"pem": CORP}, *more]}, platform="openshift")
    expected = CORP + certifi.contents() * has_public
    assert certificates(bundle_of(objects)) == certificates(expected)
    assert not objects.warnings


def test_our_own_root_is_the_one_that_signs():
    served = service("web", 443)
    served["metadata"]["annotations"] = {"tls-render.dev/serving-cert": "web"}
    objects = render(workload(), served, trust=only({"ownRoot": True}))
    [root] = certificates(bundle_of(objects))
    leaf = x509.load_pem_x509_certificate(secret_file(objects.one("Secret"), "tls.crt"))
    assert leaf.verify_directly_issued_by(root) is None


def test_a_new_root_restarts_pods_and_a_reissued_one_does_not():
    trust = only({"ownRoot": True})
    first = render(workload(), trust=trust)
    reissued = render(workload(), trust=trust, now=date(2033, 1, 1))
    assert bundle_of(reissued) != bundle_of(first)
    assert hash_of(reissued) == hash_of(first)
    assert hash_of(render(workload(), trust=trust, issuer={"generation": 2})) != hash_of(first)


def test_the_hash_follows_the_bundle_and_nothing_else():
    first = hash_of(render(workload(), trust=only(CORP)))
    changed = {"now": date(2031, 1, 1), "seed": None, "proxy": {"https": "http://proxy:3128"}}
    assert hash_of(render(workload(name="other"), trust=only(CORP), **changed)) == first
    assert hash_of(render(workload(), trust=only(CORP, LAB))) != first


@pytest.mark.parametrize("setting", [{}, {"trust": {}}, {"trust": {"sources": []}}])
def test_no_sources_means_no_bundle_and_no_mounts(setting):
    objects = render(workload(), **setting)
    assert objects == [placed(workload())]
    assert "does nothing: the config has no spec.trust" in objects.warnings


def test_an_expired_certificate_warns_by_subject():
    old, _ = self_signed("old.example", expires=date(2026, 11, 30))
    objects = render(workload(), trust=only(old + CORP))
    assert "CN=old.example in this text expired on 2026-11-30" in objects.warnings
    assert "corp.example" not in objects.warnings
    assert old in bundle_of(objects)


def test_a_servers_own_certificate_warns():
    leaf, _ = signed_by((CORP, CORP_KEY), "git.example")
    warnings = render(workload(), trust=only(leaf), now=date(2026, 1, 1)).warnings
    assert "CN=git.example in this text is not a CA" in warnings
    assert "signed it: corp.example" in warnings


def test_every_bad_source_is_named_and_none_is_echoed(tmp_path):
    (tmp_path / "pair.pem").write_text(CORP + CORP_KEY)
    (tmp_path / "empty.pem").touch()
    holder = config_map(data={"cut": LAB[:300], "good": CORP})
    sources = only({"file": "pair.pem"}, {"file": "empty.pem"}, {"configMap": "cas"}, CORP_KEY)
    said = errors(workload(), holder, trust=sources, base=tmp_path)
    assert "sources[0]: pair.pem holds a private key" in said
    assert "sources[1]: empty.pem holds no certificate" in said
    assert "sources[2]: key cut of ConfigMap ml/cas holds a broken PEM block at line 1" in said
    assert "sources[3]: this text holds a private key" in said
    assert not [line for line in (CORP_KEY + LAB).splitlines() if line[:20] in said]


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ([], {}, "give no certificate"),
        ([{"publicRoots": True}], {}, "sources[1].publicRoots: contradicts"),
        ([{"openshift": True}], {}, "needs OpenShift"),
        ([{"file": "absent.pem"}], {}, "can't read"),
        ([{"configMap": "absent"}], {}, "ConfigMap absent is not in the input"),
        ([{"configMap": "ml/cas"}], {}, "ConfigMap ml/cas is not in the input"),
        ([{"configMap": "cas"}], {}, "is in several namespaces"),
        ([{"configMap": "a/cas", "key": "ca.crt"}], {}, "Did you mean ca.cert?"),
        ([{"configMap": "b/cas"}], {}, "ConfigMap b/cas holds no certificate"),
    ],
)
def test_sources_that_cannot_work(sources, options, message):
    holders = [config_map(namespace="a", data={"ca.cert": CORP}), config_map(namespace="b")]
    assert message in errors(workload(), holders, trust=only(*sources), **options)


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"issuer": {"type": "cert-manager"}}, "ca.crt"),
        ({"platform": "openshift"}, "service-ca.crt"),
    ],
)
def test_a_root_that_only_the_cluster_knows_is_joined_in_the_pod(options, key):
    objects = render(workload(), trust=only(CORP, {"ownRoot": True}), **options)
    spec = objects.one("Deployment")["spec"]["template"]["spec"]
    [sources] = [each["projected"]["sources"] for each in spec["volumes"] if "projected" in each]
    keys = [source["items"][0]["key"] for each in sources for source in each.values()]
    assert keys == ["ca-bundle.crt", key]
    assert spec["initContainers"][0]["command"][-2:] == ["/parts/1.crt", "/parts/2.crt"]


def test_sizes():
    small, large = (render(workload(), trust=only(bulky(count))) for count in (1, 10))
    assert SYNC_OPTIONS not in small.one("ConfigMap", BUNDLE)["metadata"]["annotations"]
    options = large.one("ConfigMap", BUNDLE)["metadata"]["annotations"][SYNC_OPTIONS]
    assert options == "ServerSideApply=true"
    assert "kubectl apply --server-side" in large.warnings
    assert "a ConfigMap ends at 1 MiB" in errors(workload(), trust=only(bulky(40)))


def test_one_bundle_for_each_namespace_that_needs_it_and_in_time():
    early = workload(name="early")
    early["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"] = "-2"
    bystander = workload(namespace="b", annotations={})
    objects = render(workload(), early, workload(namespace="a"), bystander, trust=only(CORP))
    waves = {
        each["namespace"]: each["annotations"].get("argocd.argoproj.io/sync-wave")
        for each in (item["metadata"] for item in objects.all("ConfigMap"))
    }
    assert waves == {"ml": "-2", "a": None}
    assert objects.one("Deployment", namespace="b") == bystander


def test_a_bundle_from_an_earlier_render_is_shared_only_if_it_is_the_same():
    earlier = render(workload(), trust=only(CORP)).text
    objects = render(earlier, workload(name="new"), trust=only(CORP))
    assert objects.names("ConfigMap") == [BUNDLE, f"{BUNDLE}-java"]
    assert "from other sources" in errors(earlier, workload(name="new"), trust=only(LAB))


def test_a_users_config_map_of_the_same_name_is_not_replaced():
    assert "clashes with the one in" in errors(workload(), config_map(BUNDLE), trust=only(CORP))
