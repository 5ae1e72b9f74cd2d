"""Certificates as people save them. OpenSSL writes the binary forms."""

import base64
import ssl
import subprocess
import textwrap
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from render.pki import chains, pem
from tests.system.harness.tools import need
from tests.trust.support import CORP, CORP_KEY, LAB

BOTH = CORP + LAB
DER = ssl.PEM_cert_to_DER_cert(CORP)


def read(data, **options):
    data = data.encode() if isinstance(data, str) else data
    return pem.to_pem(pem.read_certificates(data, **options))


def rewrapped(text, width):
    first, *body, last = text.splitlines()
    return "\n".join([first, *textwrap.wrap("".join(body), width), last, ""])


@pytest.fixture
def openssl(tmp_path):
    for name, text in {"corp": CORP, "key": CORP_KEY, "both": BOTH}.items():
        (tmp_path / name).write_text(text)

    def run(arguments):
        command = [need("openssl"), *arguments.split()]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout

    return run


SAVED = {
    "crlf": BOTH.replace("\n", "\r\n"),
    "cr": BOTH.replace("\n", "\r"),
    "no final newline": CORP.strip() + LAB.strip(),
    "a mark on each": f"\ufeff{CORP}\ufeff{LAB}",
    "utf-16": BOTH.encode("utf-16"),
    "utf-16 with no mark": BOTH.encode("utf-16-be"),
    "utf-32": BOTH.encode("utf-32"),
    "utf-16 appended to utf-8": CORP.encode() + LAB.encode("utf-16"),
    "latin-1 comment": f"# Société\n{BOTH}".encode("latin-1"),
    "comments": f"0 s:CN=corp\n--------\n{CORP}# BEGIN MANAGED BLOCK\n{LAB}# -- end certificates",
    "indented": textwrap.indent(BOTH, "\t  "),
    "blanks": BOTH.replace("\n", " \u00a0\n\n"),
    "one line": BOTH.replace("\n", " "),
    "other widths": rewrapped(CORP, 76) + rewrapped(LAB, 9999),
    "old label": BOTH.replace("CERTIFICATE", "X509 CERTIFICATE"),
}


@pytest.mark.parametrize("form", SAVED)
def test_how_a_file_was_saved_changes_nothing(form):
    assert read(SAVED[form]) == BOTH


@pytest.mark.parametrize("end", [b"", b"\n", b"\r\n"])
def test_der(end):
    assert read(DER + end) == CORP


@pytest.mark.parametrize("form", ["PEM", "DER"])
def test_pkcs7(openssl, form):
    found = read(openssl(f"crl2pkcs7 -nocrl -certfile both -outform {form}"))
    assert found in (CORP + LAB, LAB + CORP)


def test_openssl_text_around_a_block(openssl):
    assert read(openssl("x509 -in corp -text -fingerprint -sha256")) == CORP


BROKEN = {
    "empty": ("", "holds no certificate"),
    "a login page": ("<html>Sign in</html>", "holds no certificate"),
    "key after": (CORP + CORP_KEY, "holds a private key"),
    "key in utf-16": (CORP.encode() + CORP_KEY.encode("utf-16"), "holds a private key"),
    "key cut short": (CORP + CORP_KEY[:80], "holds a private key"),
    "no end": (LAB + CORP[:200], f"broken PEM block at line {len(LAB.splitlines()) + 1}"),
    "no end before the next": (CORP[:200] + LAB, "broken PEM block at line 1"),
    "no begin": (CORP.partition("\n")[2] + LAB, "broken PEM block at line 1"),
    "no armour": (LAB + "\n".join(CORP.splitlines()[1:-1]), "BEGIN or END line is missing"),
    "typographic dashes": (LAB + CORP.replace("-----", "\u2014\u2013"), "is missing or damaged"),
    "a line lost": (CORP.replace(CORP.splitlines()[3], ""), "broken PEM block at line 1"),
    "escaped line ends": (CORP.replace("\n", "\\n"), "broken PEM block at line 1"),
    "commented out": (LAB + textwrap.indent(CORP, "# "), "broken PEM block"),
    "base64 twice": (base64.b64encode(CORP.encode()), "encoded in base64 once more"),
    "der cut short": (DER[:-9], "neither one DER certificate nor PKCS#7"),
    "two der": (DER + DER, "neither one DER certificate nor PKCS#7"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_fault_is_named_and_never_skipped(fault):
    data, cause = BROKEN[fault]
    with pytest.raises(pem.PemError, match=cause):
        read(data)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("pkey -in key -outform DER", "holds a private key"),
        ("pkey -in key -aes128 -passout pass:secret", "holds a private key"),
        ("pkcs12 -export -in corp -inkey key -passout pass:", "PKCS#12"),
        ("req -new -key key -subj /CN=x", "CERTIFICATE REQUEST block at line 1"),
        ("x509 -in corp -addreject serverAuth", "trust settings at line 1"),
    ],
)
def test_other_things_that_openssl_writes(openssl, arguments, cause):
    with pytest.raises(pem.PemError, match=cause):
        read(openssl(arguments))


def test_a_key_is_passed_over_where_one_belongs(openssl):
    encrypted = openssl("ec -in key -aes128 -passout pass:secret")
    assert read(CORP_KEY + CORP, allow_key=True) == CORP
    assert read(encrypted + CORP.encode(), allow_key=True) == CORP
    with pytest.raises(pem.PemError, match="encrypted"):
        pem.read_key(encrypted)


@settings(max_examples=500)
@given(st.integers(0, 300), st.integers(0, 255))
def test_a_damaged_certificate_is_refused_or_fully_readable(index, byte):
    with suppress(pem.PemError):
        [found] = pem.read_certificates(DER[:index] + bytes([byte]) + DER[index + 1 :])
        assert isinstance(chains.subject_of(found) + chains.issuer_title(found), str)
        assert chains.expiry_of(found) and chains.is_ca(found) in (True, False)
