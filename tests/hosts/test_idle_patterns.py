"""Deferring the libraries' patterns must save the work, and change nothing that they do."""

import subprocess
import sys

from render.hosts.idle_patterns import MODULES

# Prints the modules that compiled a pattern at import, and then what those patterns are for.
PROGRAM = r"""
import re, sys

compilers, real = set(), re.compile

def watched(pattern, flags=0):
    frame = sys._getframe(1)
    while frame.f_globals["__name__"] == "render.hosts.idle_patterns":
        frame = frame.f_back
    compilers.add(frame.f_globals["__name__"])
    return real(pattern, flags)

re.compile = watched
if sys.argv[1:]:
    from render.hosts import idle_patterns
    idle_patterns.compile_on_first_use()

import jinja2
from cryptography import x509

print(*compilers)
print(jinja2.Template("{{ 'see www.example.com, or a@example.com' | urlize }}").render())
print(x509.Name.from_rfc4514_string(r"CN=a\,b\C3\A9,2.5.4.10=#6162"))
"""


def printed(*arguments):
    command = [sys.executable, "-X", "utf8", "-c", PROGRAM, *arguments]
    output = subprocess.check_output(command, encoding="utf-8")
    compilers, _, results = output.partition("\n")
    return set(compilers.split()), results


def test_idle_patterns_wait_for_their_first_use_and_then_work():
    compilers, results = printed()
    assert 'href="mailto:a@example.com"' in results and r"CN=a\,bé" in results
    assert compilers > set(MODULES)
    assert printed("deferred") == (compilers - set(MODULES), results)
