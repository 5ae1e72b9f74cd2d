"""How well a client's settings protect its connection to a database.

Those settings are mostly in Secrets, so no result quotes any of them, not even a host.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple
from urllib.parse import parse_qsl

from render import annotations, codes
from render.codes import Code
from render.connections.certificates import CertificateFile, accepts
from render.connections.joined import BUNDLE_PATH
from render.connections.model import Endpoint, Security
from render.manifests.resource import Node

_WHICH_CA = f"spec.trust provides one, and so does {annotations.CALLS} for a Service."
_VARIABLE = re.compile(r"\$\{\w+\}|^\$\w+$")
_LIBPQ = ("postgres", "postgresql", "postgresql+psycopg", "postgresql+psycopg2")
_LOCAL = re.compile(r"localhost|127\.[\d.]+|\[?::1\]?|/.*")


class Protection(StrEnum):
    VERIFIED = "verified"
    UNVERIFIED = "encrypted but unverified"
    PLAINTEXT = "plaintext"
    UNKNOWN = "unknown"
    FAILING = "failing"


class Verdict(NamedTuple):
    protection: Protection
    reason: str
    remedy: str = ""  # empty if nothing can be done
    ca_file: str = ""  # that it verifies with; never shown
    hosts: tuple[str, ...] = ()  # that it dials, if it insists on TLS; never shown
    code: Code | None = None  # unless `protection` decides it


class Trusted(NamedTuple):
    """The CAs that a container's volumes give to a database client."""

    files: tuple[CertificateFile, ...]  # none if it has only those of its image
    adds: bool  # whether it trusts the system's CAs too, as redis-py does and libpq does not
    is_for_others: bool  # whether `files` is the lone CA of Services that it does not dial


class Database(NamedTuple):
    """A workload's connection to a database."""

    at: Node  # the workload's field that leads to the settings
    holds: str  # such as "online store"
    product: str
    verdict: Verdict
    trusted: Trusted | None = None  # if the input shows what it verifies with


BY_VARIABLE = Verdict(Protection.UNKNOWN, "a variable that the input doesn't show decides it")
_BY_PROXY = Verdict(Protection.UNKNOWN, "it goes to a proxy or server in the same pod")


def against_servers(database: Database, servers: list[list[Endpoint]]) -> Database:
    """Hold a connection that needs TLS against the endpoints that the input has for each host."""
    for behind in servers:
        verdict = None
        if behind and all(each.security == Security.PLAINTEXT for each in behind):
            verdict = _against_plain_server(is_certain=all(each.has_no_key for each in behind))
        elif database.trusted:
            served = (each.certificate for each in behind if each.certificate)
            private = next((each for each in served if each.is_readable and each.is_private), None)
            verdict = _against_certificate(database.trusted, private)
        if verdict:
            return database._replace(verdict=verdict._replace(hosts=database.verdict.hosts))
    return database


def _against_plain_server(*, is_certain: bool) -> Verdict:
    """Judge a client that insists on TLS, whose server in the input shows no certificate."""
    remedy = "Mount a certificate in the server's pod, and turn its TLS on."
    if is_certain:
        return Verdict(Protection.FAILING, "it insists on TLS, but its server has none", remedy)
    return Verdict(Protection.UNKNOWN, "it insists on TLS, and its server shows none", remedy)


def _against_certificate(trusted: Trusted, served: CertificateFile | None) -> Verdict | None:
    """Find a client whose CAs may not verify its server. `served` is a private CA's, if known."""
    answers = {accepts(each, served) for each in trusted.files} if served else {None}
    if True in answers:
        return None
    if trusted.is_for_others and (served or not trusted.adds):
        reason = f"its CA file holds only the CA from {annotations.CALLS}, with no public roots"
        remedy = "Mount this server's CA yourself and name that file, or use standalone mode."
    elif None in answers:
        return None
    elif trusted.files:
        reason = "none of its CAs verifies its server"
        remedy = f"Name the database's Service in {annotations.CALLS}, and use {BUNDLE_PATH}."
    else:
        reason = "it names no CA file, so it fails unless the image trusts its server's CA"
        remedy = f"Name a CA file in its settings. {_WHICH_CA}"
    # The image's roots may hold the CA, so this is never certain.
    return Verdict(Protection.UNKNOWN, reason, remedy, code=codes.UNTRUSTED_CA)


def of_libpq(options: Mapping[str, str], variables: Mapping[str, str], ca_key: str) -> Verdict:
    """Judge libpq's `host`, `sslmode` and `sslrootcert`, which the user calls `ca_key`."""
    verdict = _of_sslmode(options, variables, ca_key)
    return _dialling(verdict, options.get("host", "").split(","))


def _dialling(verdict: Verdict, hosts: list[str]) -> Verdict:
    is_encrypted = verdict.protection in (Protection.VERIFIED, Protection.UNVERIFIED)
    return verdict._replace(hosts=tuple(hosts)) if is_encrypted else verdict


def _of_sslmode(options: Mapping[str, str], variables: Mapping[str, str], ca_key: str) -> Verdict:
    root = options.get("sslrootcert") or variables.get("PGSSLROOTCERT", "")
    default = "verify-full" if root == "system" else "prefer"
    mode = options.get("sslmode") or variables.get("PGSSLMODE") or default
    remedy = "Set sslmode to verify-full"
    remedy += "." if root else f", and {ca_key} to a CA file. {_WHICH_CA}"
    if _VARIABLE.search(mode):
        return BY_VARIABLE
    if mode == "verify-full" and root:
        return Verdict(Protection.VERIFIED, "sslmode is verify-full", ca_file=root)
    if mode == "verify-full":
        reason = "verify-full names no CA, so it fails unless the image has ~/.postgresql/root.crt"
        remedy = f"Set {ca_key}: libpq ignores SSL_CERT_FILE. {_WHICH_CA}"
        return Verdict(Protection.UNKNOWN, reason, remedy)
    if _LOCAL.fullmatch(options.get("host", "")):
        return _BY_PROXY
    if mode == "verify-ca" or (mode == "require" and root):
        return Verdict(Protection.UNVERIFIED, "the server's name is not checked", remedy, root)
    if mode == "require":
        return Verdict(Protection.UNVERIFIED, "sslmode require takes any certificate", remedy)
    if mode in ("allow", "prefer"):
        return Verdict(Protection.PLAINTEXT, "it uses TLS only if the server offers it", remedy)
    if mode == "disable":
        return Verdict(Protection.PLAINTEXT, "sslmode is disable", remedy)
    return Verdict(Protection.UNKNOWN, "libpq knows no such sslmode", remedy)


def of_sql_url(
    url: str, arguments: Mapping[str, str], variables: Mapping[str, str]
) -> tuple[str, Verdict] | None:
    """Return the product and verdict of a SQLAlchemy URL, or None for SQLite."""
    driver, _, rest = url.partition("://")
    if driver.startswith("sqlite"):
        return None
    # As SQLAlchemy does, pass the login first: a password may hold a question mark.
    address, _, query = re.sub(r"^[^:/]*(:[^@]*)?@", "", rest).partition("?")
    options = {"host": re.sub(r"(:[^:\]]*)?(/.*)?$", "", address)}
    options |= dict(parse_qsl(query)) | dict(arguments)
    product = "PostgreSQL" if driver.startswith("postgres") else "SQL"
    if any(_VARIABLE.search(each) for each in (driver, *re.findall("(?:^|&)([^=&]*)", query))):
        return product, BY_VARIABLE
    if driver in _LIBPQ:
        return product, of_libpq(options, variables, "sslrootcert")
    if driver.startswith(("mysql", "mariadb")) and not any("ssl" in key for key in options):
        verdict = Verdict(Protection.PLAINTEXT, "it asks for no TLS", "Add ssl_ca to its URL.")
        return product, _BY_PROXY if _LOCAL.fullmatch(options["host"]) else verdict
    return product, Verdict(Protection.UNKNOWN, "tls-render does not read this driver's settings")


def of_redis_py(text: str, topology: str = "redis") -> Verdict:
    """Judge redis-py's `host:port,key=value,...`, whose values are JSON or else text.

    `topology` is redis, redis_cluster or redis_sentinel.
    """
    hosts = _redis_hosts(text)
    if _VARIABLE.search(topology):
        return BY_VARIABLE
    if topology == "redis_sentinel" and not _are_local(hosts):
        # The options, `ssl` too, reach only the server that the sentinels name.
        remedy = "Dial the server, or a proxy that follows the sentinels, with redis_type: redis."
        return Verdict(Protection.PLAINTEXT, "it dials its sentinels without TLS", remedy)
    if topology == "redis_sentinel":
        return _BY_PROXY
    return _dialling(_of_redis_options(text, hosts), [each.partition(":")[0] for each in hosts])


def of_redis_glide(text: str, topology: str) -> Verdict:
    """Judge a client that reads with GLIDE and writes with redis-py. GLIDE takes only `ssl`."""
    if topology == "redis_sentinel":
        return _refused("GLIDE can't use sentinels", "Remove client: glide.")
    verdict = of_redis_py(text, topology)
    if verdict.protection == Protection.VERIFIED and verdict.ca_file:
        reason = "GLIDE ignores ssl_ca_certs, so reads fail unless the image trusts that CA"
        remedy = "Remove client: glide, or remove ssl_ca_certs if the CA is a public one."
        return Verdict(Protection.UNKNOWN, reason, remedy, hosts=verdict.hosts)
    return verdict


def of_redis_go(text: str, topology: str) -> Verdict:
    """Judge the same text as Feast's Go server reads it. That always verifies what it encrypts."""
    parts = text.split(",")
    # It takes every part with a colon for an address.
    options = dict(part.split("=", 1) for part in parts if "=" in part and ":" not in part)
    hosts = _redis_hosts(text)
    if topology == "redis_sentinel":
        return _refused("the Go server can't use sentinels", "Run feast serve.")
    if any(map(_VARIABLE.search, (topology, *options, options.get("ssl", "")))):
        return BY_VARIABLE
    if options.keys() - {"ssl", "password", "db"}:
        reason = "the Go server refuses every option but ssl, password and db"
        return _refused(reason, "Remove the others: ssl=true verifies there.")
    if options.get("ssl") in ("1", "t", "T", "true", "True", "TRUE"):
        verdict = Verdict(Protection.VERIFIED, "ssl is on, and the Go server checks the name")
        return _dialling(verdict, [each.partition(":")[0] for each in hosts])
    if any(map(_VARIABLE.fullmatch, hosts)):
        return BY_VARIABLE
    plain = Verdict(Protection.PLAINTEXT, "ssl is off", "Set ssl=true.")
    return _BY_PROXY if _are_local(hosts) else plain


def _refused(reason: str, remedy: str) -> Verdict:
    return Verdict(Protection.FAILING, reason, remedy, code=codes.DATABASE_MISCONFIGURED)


def _redis_hosts(text: str) -> list[str]:
    return [part for part in text.split(",") if "=" not in part]


def _are_local(hosts: list[str]) -> bool:
    return all(_LOCAL.fullmatch(host.partition(":")[0]) for host in hosts)


def _of_redis_options(text: str, hosts: list[str]) -> Verdict:
    written = dict(part.split("=", 1) for part in text.split(",") if "=" in part)
    options = {key: _json_or_text(value) for key, value in written.items()}
    deciding = [written.get(key, "") for key in ("ssl", "ssl_cert_reqs", "ssl_check_hostname")]
    # With no port after it, a variable may hold options too.
    if any(map(_VARIABLE.search, deciding)) or any(map(_VARIABLE.fullmatch, hosts)):
        return BY_VARIABLE
    ca_file = written.get("ssl_ca_certs", "")
    unset = ",".join(f"{key}=true" for key in ("ssl", "ssl_check_hostname") if not options.get(key))
    remedy = f"Set {unset}" + (
        "." if ca_file else f", and ssl_ca_certs for a private CA. {_WHICH_CA}"
    )
    if not options.get("ssl"):
        plain = Verdict(Protection.PLAINTEXT, "ssl is off", remedy)
        return _BY_PROXY if _are_local(hosts) else plain
    if options.get("ssl_cert_reqs", "required") in (None, 0, "none"):
        return Verdict(Protection.UNVERIFIED, "ssl_cert_reqs takes any certificate", "Remove it.")
    if not options.get("ssl_check_hostname"):
        reason = "the server's name may go unchecked"  # redis-py checks it unasked from 6.0 on
        return Verdict(Protection.UNVERIFIED, reason, remedy, ca_file)
    return Verdict(Protection.VERIFIED, "ssl and ssl_check_hostname are on", ca_file=ca_file)


def _json_or_text(value: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    return value
