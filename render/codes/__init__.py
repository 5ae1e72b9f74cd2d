"""Every kind of problem, each declared once. SARIF and docs/messages.md come from here."""

from render.codes import calls, certificates, files, specs
from render.codes.calls import *
from render.codes.certificates import *
from render.codes.code import Code as Code
from render.codes.code import Severity as Severity
from render.codes.files import *
from render.codes.specs import *

SECTIONS = {
    title: [each for each in vars(module).values() if isinstance(each, Code)]
    for title, module in (
        ("Calls and open ports", calls),
        ("Certificates and keys", certificates),
        ("Specs and syncs", specs),
        ("Input and output", files),
    )
}
BY_NAME = {code.name: code for section in SECTIONS.values() for code in section}
