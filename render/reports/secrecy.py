"""Whether a value may be published.

A value is shown only if it is known to be harmless, by its form or by the field that holds it.
The signs of a secret come on top of that: they hide a value that would otherwise pass.
"""

import re
from collections.abc import Container
from functools import cache, lru_cache

from render import templating
from render.manifests.resource import unbase64
from render.pki.private_keys import decoded_runs, holds_private_key

# The last words of fields that name or size something, and so hold no secret themselves.
_PLAIN = (
    "algorithm app audience cidr class component cpu cpus dir domain duration effect encoding "
    "file gpu gpus group groups host hostname hosts image kind limit memory mode name names "
    "namespace operator path policy port project protocol resources schedule scheme seconds size "
    "storage strategy tag termination type types usages verbs version"
)
_PLAIN_WORDS = frozenset(_PLAIN.split())
# These are plain too, unless the rest of the name speaks of a secret.
_DESCRIPTIVE = (
    "account add address backend branch bucket categories channel class cluster database device "
    "digest directory driver drop effects endpoint environment finalizers folder format "
    "fingerprint hash level medium method model modes namespaces origin plural provider proxy "
    "region registry role roles scope service singular source system template timeout "
    "unsatisfiable uri url versions zone"
)
_DESCRIPTIVE_WORDS = frozenset(_DESCRIPTIVE.split())
# An image has a tag after its colon, and the name of a role may have several colons.
_WORDS_WITH_COLONS = ("image", "name", "names")
# Without a scheme, `a/b` in an address may be a login or hold a token.
_WORDS_OF_ADDRESSES = ("address", "database", "endpoint", "host", "hostname", "proxy", "uri", "url")
_WORDS_OF_NUMBERS = ("bytes", "count", "length", "maximum", "minimum", "ms", "priority", "user")
_COMMON_TEXT = (
    "true false yes no on off none null auto enabled disabled debug info warn warning error "
    "sh bash python python3 pip ray start stop job submit run install echo exec sleep infinity "
    "while do done cd cat env ulimit uvicorn gunicorn kubectl "
    "feast apply plan version materialize-incremental "
    "serve serve_offline serve_registry serve_lineage ui localhost "
    "app bin certs data dev etc home mnt opt secrets tls tmp usr var vault workspace"
)

_OCTET = r"\d{1,3}"
_IP = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_HARMLESS_WORD = re.compile(
    r"-?\d{1,5}(?:\.\d{1,3}){0,2}(?:[mnu]?s|[mhd%]|[kKMGT]i?B?)?|(?:\d{1,6}[hms]){2,3}"  # amounts
    rf"|v\d{{1,3}}(?:\.\d{{1,3}}){{0,2}}|\d{{4}}-\d\d-\d\d|{_IP}(?:[/:]\d{{1,5}})?|:?:\d{{1,5}}"
    r"|(?:https?://)?(?:\$\(\w+\)|\$\{\w+\}|\$[A-Z_]+)(?::\d{1,5})?"  # variables
    r"|\[\]|\{\}|[a-z][\w-]*(?:\[\w+\])?[=>~]=\d+\.[\d.]+"  # nothing, and pip's requirements
    r"|--[a-z][a-z0-9_.-]*|-[A-Za-z]|-l?c|-?-|&&|\|\|?|[\\*/]"  # flags, and a shell's signs
    r"|\$\(date|\+'?(?:%[A-Za-z][-:T]?)+'?\)"  # the time, as Feast's CronJob gets it
    r"|[\w./-]+\.(?:py|sh|ya?ml|json|toml|txt|crt|pem)"  # files
    r"|[a-z0-9.-]*\.svc(?:\.[a-z.]+)?(?::\d{1,5})?"  # Services
)
_NAME = re.compile(r"[\w.*/+-]*|@[a-z]+|metadata\.\w+\['[\w./-]+'\]")
_NAME_WITH_COLONS = re.compile(r"[\w.:/-]+(?:@sha\d+:[0-9a-f]+)?")
_HOST_AND_PORT = re.compile(r"([a-z0-9.-]+):\d{1,5}")
_URL = re.compile(r"([a-z][a-z0-9+]*://[a-z0-9.-]*(?::\d{1,5})?)((?:[/?][^@\s]*)?)")
_PATH = re.compile(r"(?:\.?/)?([\w.-]+)(?:/[\w.-]*)+|/([\w.-]+)")
_SETTING = re.compile(r"(-{0,2}[A-Za-z_][\w.-]*)=(.*)", re.DOTALL)
_SECRET_NAME = re.compile(
    r"passw|passphrase|secret|credential|token(?![a-z])|(?<=[a-z])(?<!topology)_?key$"
    r"|(api|access|auth)_?(key|token)s$"
    r"|(?<![a-z])(pass|pwd?|pin|salt|seed|dsn|auth|authorization|cookie)$"
)
_SECRET_TEXT = re.compile(
    r"PRIVATE KEY-----|\bstringData\b|\bkind\W{1,6}Secret\b|\b(?:requirepass|masterauth) [^$]"
    r"|\b(?:Bearer|Basic) [\w+/=.-]{8}|\b(?:AKIA|ASIA)[0-9A-Z]{16}"
    r"|\b(?:hf_|gh[pousr]_|glpat-|sk-)\w{16}"
    r"|(?:-u|--user)[ =][\w.-]++:[^\s$\d]|\blogin \S++ password \S"  # curl's, and .netrc's
    r"|\b(?:mysql|mariadb)\w*+ .{0,200}?(?<= )-p[^\s$]"
    r"|H4sI[\w+/]{16}"  # gzip in base64, as tools store their copy of an object
    r"|(?<![\w:/])[0-9a-f]{32}"  # but no digest after its algorithm, and no commit in a URL
)
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]++)[\\"']*+[ \t]*+[:=>](?=[ \t\\"']*+(\S{1,200}))""")
_FLAG = re.compile(r"(?<![\w.-])(--[\w.-]++)[ \t]++(?=[\"']?([^\s-]\S{0,200}))")
_USER_INFO = re.compile(r"://(?:[\w.%-]*+:|(?=[\w.%-]++@))([^@\s]{1,200})@")
_REFERENCE = re.compile(
    r"\$[({]\w+[)}]|\$[A-Z_]+(?![\w$])|\{\{|\.?/[a-z_]+[-/.]|(true|false|null)\b|[),]*$"
)
_WHOLE_REFERENCE = re.compile(
    r"\$[({]\w+[)}]|\$[A-Z_]+|\{\{.*\}\}|true|false|null|"
    r"|(\./|/(app|certs?|etc|home|mnt|opt|run|secrets?|tls|tmp|usr|var|vault)/)[\w./-]+"
)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w+/=\s]*+-----END CERTIFICATE-----")
_WORD = re.compile(r"[A-Za-z0-9]{20,}")
_LAYERS = 2  # of base64


def is_harmless(text: str, field: str = "", public: Container[str] = ()) -> bool:
    """Return whether every word of `text` is known to be no secret.

    `field` names what holds the text. `public` are words that the report shows in any case.
    """
    if _is_certificates(text) or _is_certificates(unbase64(text).decode(errors="replace")):
        return True
    lines = (line for line in text.splitlines() if line.strip() not in _our_lines())
    return all(_is_harmless_line(line, field, public) for line in lines)


def is_harmless_number(number: float, field: str) -> bool:
    """Return whether a number is too short for a password, or its field says what it counts."""
    return abs(number) < 10**5 or _describes(field) or _last_word(field) in _WORDS_OF_NUMBERS


def harmless_start(text: str) -> str:
    """Return the start of a hidden text that can still be shown: a flag's name or a URL's host."""
    if (setting := _SETTING.fullmatch(text)) and text.startswith("--"):
        return f"{setting[1]}="
    url = _URL.fullmatch(text)
    return f"{url[1]}/" if url and url[2] and not is_secret_text(url[1]) else ""


def _is_harmless_line(line: str, field: str, public: Container[str]) -> bool:
    # A field that holds a name holds one. Only a few hold several words.
    words = line.split()
    is_named = len(words) == 1 or _last_word(field) in ("names", "schedule", "usages")
    flag = ""
    for word in words:
        label = flag or (field if is_named else "")
        if not all(_is_harmless_word(each, label, public) for each in word.split(",")):
            return False
        flag = word if re.fullmatch(r"--[\w.-]+", word) else ""
    return True


def _is_harmless_word(word: str, field: str, public: Container[str]) -> bool:
    def is_known(each: str) -> bool:
        return not each or each in public or each.lower() in _our_words()

    word = word.strip("\"';")
    if is_known(word) or _HARMLESS_WORD.fullmatch(word):
        return True
    if url := _URL.fullmatch(word):  # its path or query may be a token
        return all(is_known(each) or _HARMLESS_WORD.fullmatch(each) for each in url[2].split("/"))
    if setting := _SETTING.fullmatch(word):
        name, value = setting.groups()
        # A password may hold = too, and base64 ends in it.
        is_name = is_known(name) or _describes(field) or re.fullmatch(r"[A-Z_]+|\w+_\w+", name)
        is_setting = name.startswith("--") or (is_name and value)
        return bool(is_setting) and "=" not in value and _is_harmless_word(value, name, public)
    if address := _HOST_AND_PORT.fullmatch(word):  # or a user and a short number
        return "." in address[1] or is_known(address[1])
    if _describes(field) and not ("/" in word and _last_word(field) in _WORDS_OF_ADDRESSES):
        has_colons = _last_word(field) in _WORDS_WITH_COLONS and "://" not in word
        return bool(_NAME.fullmatch(word) or (has_colons and _NAME_WITH_COLONS.fullmatch(word)))
    if path := _PATH.fullmatch(word):
        steps = [path[1] or path[2]] if word.startswith(("/", "./")) else word.split("/")
        return all(map(is_known, steps))
    return False


def _is_certificates(text: str) -> bool:
    return "-----" in text and not _CERTIFICATE.sub("", text).strip()


@cache
def _our_lines() -> frozenset[str]:
    """Return each line of the scripts that tls-render puts into containers."""
    scripts = templating.scripts().values()
    return frozenset(line.strip() for script in scripts for line in script.splitlines())


@cache
def _our_words() -> frozenset[str]:
    """Return the words that tls-render's own templates write, and those of common commands."""
    files = (templating.FOLDER / name for name in templating.template_names())
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    text = re.sub(r"(?s:\{#.*?#\})|(?m:^ *#.*)", "", text).lower()
    words = [*re.findall(r"[\w.-]+", text), *(word.strip("\"';,") for word in text.split())]
    return frozenset([*words, *_COMMON_TEXT.split()]) - {"password", "secret"}


def _describes(field: str) -> bool:
    """Return whether a field of this name says what or where, so that a name in it is harmless."""
    is_descriptive = _last_word(field) in _DESCRIPTIVE_WORDS and not is_secret_name(field)
    return is_descriptive or is_plain_name(field)


def is_plain_name(name: str) -> bool:
    """Return whether a field of this name never holds a secret, as with `secretName`."""
    return _last_word(name) in _PLAIN_WORDS


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Return whether a field, variable or flag of this name is likely to hold a secret."""
    words = _snake_case(name)
    return bool(_SECRET_NAME.search(words)) and not (is_plain_name(name) or words.endswith("_ref"))


def is_reference(value: str) -> bool:
    """Return whether a value only says where a secret is, as a variable or a path does."""
    return bool(_WHOLE_REFERENCE.fullmatch(value))


def is_secret_text(text: str, layers: int = _LAYERS) -> bool:
    """Return whether a text holds a key, a Secret, a password, or what looks like a token."""
    if holds_private_key(text.encode(errors="replace")):
        return True
    text = _CERTIFICATE.sub("", text)
    assigned = (*_ASSIGNMENT.findall(text), *_FLAG.findall(text))
    values = [value for name, value in assigned if is_secret_name(name)] + _USER_INFO.findall(text)
    if _SECRET_TEXT.search(text) or not all(map(_REFERENCE.match, values)):
        return True
    inner = encoded_texts(text) if layers else []
    if any(is_secret_text(each, layers - 1) for each in inner):
        return True
    # Base64 looks random too, but what it stands for has been judged.
    is_encoded = len(inner) == 1 and len(inner[0]) >= len("".join(text.split())) * 3 // 4 - 2
    return not is_encoded and any(map(_looks_random, _WORD.findall(text)))


def encoded_texts(text: str) -> list[str]:
    """Return the texts that stand in `text` as base64."""
    runs = decoded_runs(text.encode(errors="replace"))
    decoded = (each.decode(errors="replace") for each in runs)
    return [each for each in decoded if "\ufffd" not in each]


def _looks_random(word: str) -> bool:
    case_changes = len(re.findall("[a-z][A-Z]", word))
    numbers = len(re.findall("[0-9]+", word))
    return (case_changes > 0 and numbers > 1) or case_changes * 5 > len(word)


@lru_cache(maxsize=4096)
def _last_word(name: str) -> str:
    return _snake_case(name).rpartition("_")[2]


def _snake_case(name: str) -> str:
    return "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
