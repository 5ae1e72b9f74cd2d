#!/usr/bin/env python
"""Merges Secret-held settings into feature_store.yaml. Written by tls-render."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

OIDC = "auth_discovery_url client_id client_secret username password audience issuer"
TEXT_KEYS = "pass|secret|token|key|user|name|database|schema|_id|host"
VARIABLE = re.compile(r"[$](?:[{](\w+)[}]|(\w+))")


def expand(value: Any, key: str = "") -> Any:
    """Feast replaces variables in the raw text, which breaks on ' #'. So do it on values."""
    if isinstance(value, dict):
        return {name: expand(item, str(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [expand(item, key) for item in value]
    if not isinstance(value, str):
        return value
    text = VARIABLE.sub(replacement, value)
    is_typed = VARIABLE.fullmatch(value) and re.fullmatch("0|[1-9][0-9]*|true|false", text)
    return json.loads(text) if is_typed and not re.search(TEXT_KEYS, key) else text


def replacement(match: re.Match[str]) -> str:
    whole, found = match.string, os.environ.get(match[1] or match[2])
    # Without braces it may be part of a password.
    if found is None or not (match[1] or match[0] == whole or "://" in whole):
        return match[0]
    login = re.search("://[^/@]*@", whole)
    return quote(found, "%:") if login and login.start() < match.start() < login.end() else found


def read(folder: Path) -> Any:
    whole = folder / "settings.yaml"
    if not whole.exists():
        return {file.name: file.read_text("utf-8").strip("\r\n") for file in folder.glob("[!.]*")}
    try:  # every OIDC setting is text, even one that looks like a number
        loader: Any = yaml.BaseLoader if folder.name == "auth" else yaml.SafeLoader
        settings = yaml.load(whole.read_bytes(), loader) or {}
    except yaml.YAMLError:
        settings = None  # its message would quote the Secret
    return settings if isinstance(settings, dict) else sys.exit(f"{folder}: not a YAML mapping")


config = yaml.safe_load(Path("/feast-base-config/feature_store.yaml").read_bytes())
for folder in sorted(Path("/feast-secrets").iterdir()):
    section, settings = config, read(folder)
    for step in folder.name.partition("+")[0].split("."):
        section = section.setdefault(step, {})
    if folder.name == "auth":
        settings = {key: settings[key] for key in OIDC.split() if key in settings}
    for key, value in settings.items():
        if section.setdefault(key, value) != value and key in ("type", "registry_type"):
            sys.exit(f"{folder}: {key} differs from the FeatureStore's")
if config["auth"]["type"] == "oidc" and "auth_discovery_url" not in config["auth"]:
    sys.exit("the OIDC Secret has no auth_discovery_url")

# In double quotes a dollar can be escaped, so that Feast finds nothing more to replace.
yaml.SafeDumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"')
)
merged = yaml.safe_dump(expand(config), width=sys.maxsize).replace("$", "\\x24")
Path("/feast-config/feature_store.yaml").write_text(merged)
