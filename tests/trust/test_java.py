"""Java's trust store, and the variable that names it. tests/system/test_calls.py runs Java."""

import base64
import subprocess

import certifi
import pytest
from cryptography.hazmat.primitives.serialization import pkcs12 as library

from render.pki import pem, pkcs12
from tests.feast.specs import config_map, secret, store
from tests.support import dump, errors, render
from tests.system.harness.tools import CHECKOUT
from tests.trust.support import (
    BUNDLE,
    CORP,
    CORP_KEY,
    LAB,
    bulky,
    containers_of,
    main_variables,
    only,
    subscription,
    template_of,
    workload,
)

OPTION = "-Djavax.net.ssl.trustStore=/etc/tls-render/java/truststore.p12"
INJECTED = {"trust": {"sources": [{"openshift": True}]}, "platform": "openshift"}


def store_of(objects):
    return base64.b64decode(
        objects.one("ConfigMap", f"{BUNDLE}-java")["binaryData"]["truststore.p12"]
    )


def with_env(**values):
    return workload(env=[{"name": name, "value": value} for name, value in values.items()])


def in_the_pod(tmp_path, text):
    (tmp_path / "bundle").write_bytes(text.encode())
    command = ["sh", CHECKOUT / "templates/trust/java-store.sh", "bundle", "store"]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)


def test_the_store_holds_the_bundle_and_its_bytes_depend_on_nothing_else():
    first, second = (render(workload(), trust=only(*each)) for each in ((CORP, LAB), (LAB, CORP)))
    assert store_of(first) == store_of(second) != store_of(render(workload(), trust=only(CORP)))
    held = [
        each.certificate for each in library.load_pkcs12(store_of(first), None).additional_certs
    ]
    assert set(held) == set(pem.read_certificates((CORP + LAB).encode()))
    assert main_variables(first)["_JAVA_OPTIONS"] == OPTION
    assert list(containers_of(template_of(first.one("Deployment")))) == ["main"]


@pytest.mark.parametrize(
    "text",
    [CORP, certifi.contents(), f"# a\r\n{CORP}\n\n{LAB.strip()}".replace("\n", "\r\n"), bulky(3)],
    ids=["one", "public", "untidy", "bulky"],
)
def test_the_script_in_the_pod_writes_the_same_bytes(tmp_path, text):
    assert in_the_pod(tmp_path, text).returncode == 0
    expected = pkcs12.trust_store(pem.read_certificates(text.encode()))
    assert (tmp_path / "store").read_bytes() == expected


@pytest.mark.parametrize("text", ["", CORP_KEY])
def test_the_script_refuses_a_bundle_with_no_certificate(tmp_path, text):
    done = in_the_pod(tmp_path, text)
    assert done.returncode and "holds no certificate" in done.stderr
    assert not (tmp_path / "store").exists()


def test_the_public_roots_fit_client_side_apply_in_both_forms():
    objects = render(workload(), trust={"sources": [{"pem": CORP}]})
    assert [len(dump(each)) < 250_000 for each in objects.all("ConfigMap")] == [True, True]
    assert "large-object" not in objects.warnings and "ServerSideApply" not in objects.text
    large = render(workload(), trust=only(bulky(10))).one("ConfigMap", f"{BUNDLE}-java")
    assert "ServerSideApply=true" in large["metadata"]["annotations"].values()
    assert "1 MiB" in errors(workload(), trust=only(bulky(40)))


def test_no_entry_of_the_users_is_edited():
    given = with_env(JAVA_TOOL_OPTIONS="-Xmx1g", _JAVA_OPTIONS="-Xss2m")
    found = main_variables(render(given, trust=only(CORP)))
    assert (found["JAVA_TOOL_OPTIONS"], found["_JAVA_OPTIONS"]) == ("-Xmx1g", "-Xss2m")
    assert found["JDK_JAVA_OPTIONS"] == OPTION
    from_secret = workload(envFrom=[{"secretRef": {"name": "own"}}])
    objects = render(from_secret, secret("own", _JAVA_OPTIONS="-Xss2m"), trust=only(CORP))
    assert "_JAVA_OPTIONS" not in main_variables(objects)


@pytest.mark.parametrize(
    "given",
    [
        with_env(JAVA_TOOL_OPTIONS="-Djavax.net.ssl.trustStore=/mine.jks"),
        with_env(JAVA_OPTS="-Xmx1g -Djavax.net.ssl.trustStore=/mine.jks"),
        workload(args=["-Djavax.net.ssl.trustStore=/mine.jks"]),
        with_env(_JAVA_OPTIONS="-Xmx1g", JDK_JAVA_OPTIONS="-Xss2m"),
    ],
)
def test_a_store_of_the_users_own_is_kept_with_a_warning(given):
    objects = render(given, trust=only(CORP))
    assert OPTION not in main_variables(objects).values() and "bundle-ignored" in objects.warnings


@pytest.mark.parametrize(
    ("line", "mount", "is_kept"),
    [
        ("-Djavax.net.ssl.trustStore=/mine.jks", {}, True),
        ("exec java -Djavax.net.ssl.trustStore=/mine.jks", {"subPath": "start"}, True),
        ("-Djavax.net.ssl.trustStore=/mine.jks", {"subPath": "other"}, False),
        ("  # -Djavax.net.ssl.trustStore=/mine.jks", {}, False),
        (OPTION, {}, False),
    ],
)
def test_a_store_that_a_mounted_file_names_is_kept_with_a_warning(line, mount, is_kept):
    given = workload(
        volumeMounts=[{"name": "jvm", "mountPath": "/jvm"} | mount],
        spec={"volumes": [{"name": "jvm", "configMap": {"name": "jvm"}}]},
    )
    objects = render(given, config_map("jvm", start=f"# JVM\n{line}\n", other=""), trust=only(CORP))
    assert ("_JAVA_OPTIONS" not in main_variables(objects)) == is_kept
    assert ("bundle-ignored" in objects.warnings) == is_kept


def test_the_remedy_of_adding_the_option_by_hand_works():
    given = with_env(_JAVA_OPTIONS=f"-Xmx1g {OPTION}", JDK_JAVA_OPTIONS="-Xss2m")
    assert not render(given, trust=only(CORP)).warnings


def test_who_gets_no_store():
    turned_off = render(workload(), trust=only(CORP) | {"java": False})
    unasked = render(store(), trust=only(CORP))
    operated = render(subscription(), **INJECTED)  # it would take an init container
    for objects in (turned_off, unasked, operated):
        assert "SSL_CERT_FILE" in objects.text and "truststore.p12" not in objects.text
    asked = store(annotations={"tls-render.dev/trust": "true"})
    assert OPTION in render(asked, trust=only(CORP)).text
    assert OPTION in render(subscription(), trust=only(CORP)).text
    assert "make-java-trust-store" in render(workload(), **INJECTED).text
