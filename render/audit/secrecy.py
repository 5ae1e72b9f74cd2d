"""Whether a name or a text may be secret. When in doubt it is: hiding costs little."""

import re
from functools import lru_cache

from render.pki.private_keys import decoded_runs, holds_private_key

# The last words of fields that name or size something, and so hold no secret themselves.
_PLAIN = (
    "algorithm app audience cidr class component cpu cpus dir domain duration effect encoding "
    "file gpu gpus group groups host hostname hosts image kind limit memory mode name names "
    "namespace operator path policy port project protocol resources schedule scheme seconds size "
    "storage strategy tag termination type types usages verbs version"
)
_PLAIN_WORDS = frozenset(_PLAIN.split())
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


@lru_cache(maxsize=4096)
def is_plain_name(name: str) -> bool:
    """Whether a field of this name says what or how much, as `image` and `secretName` do."""
    return _snake_case(name).rpartition("_")[2] in _PLAIN_WORDS


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether a field, variable or flag of this name is likely to hold a secret."""
    words = _snake_case(name)
    return bool(_SECRET_NAME.search(words)) and not (is_plain_name(name) or words.endswith("_ref"))


def is_reference(value: str) -> bool:
    """Whether a field's whole value only says where a secret is, as a variable or a path does."""
    return bool(_WHOLE_REFERENCE.fullmatch(value))


def is_secret_text(text: str, layers: int = _LAYERS) -> bool:
    """Whether it holds a key, a Secret, a password, or what looks like a token."""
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
    """The texts that stand in `text` as base64."""
    runs = decoded_runs(text.encode(errors="replace"))
    decoded = (each.decode(errors="replace") for each in runs)
    return [each for each in decoded if "\ufffd" not in each]


def _looks_random(word: str) -> bool:
    case_changes = len(re.findall("[a-z][A-Z]", word))
    numbers = len(re.findall("[0-9]+", word))
    return (case_changes > 0 and numbers > 1) or case_changes * 5 > len(word)


def _snake_case(name: str) -> str:
    return "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
