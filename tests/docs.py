"""The examples in the manual, for tests to run."""

import re

from tests.system.harness.tools import CHECKOUT


def examples(page, language, heading=""):
    """The code blocks of a page, from a heading on."""
    text = (CHECKOUT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text[text.index(heading) :], re.S | re.M)


def steps(page):
    """Each block of commands, with the output that the page shows right after it."""
    text = (CHECKOUT / page).read_text(encoding="utf-8")
    return re.findall(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", text, re.S | re.M)


def fits(printed, shown):
    """Whether a page shows this output. Its `…` stands for any text, over any number of lines."""
    parts = re.split("…\n?", shown)
    return bool(re.fullmatch(".*?".join(map(re.escape, parts)), printed, re.S))
