"""The examples in the manual, for tests to run."""

import re

from tests.system.harness.tools import CHECKOUT


def examples(page, language, heading=""):
    """The code blocks of a page, from a heading on."""
    text = (CHECKOUT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text[text.index(heading) :], re.S | re.M)
