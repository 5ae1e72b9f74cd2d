"""`explain`: the page of one code, or the list of all codes."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from click import style

from render import codes
from render.codes import Code, pages
from render.outputs import terminal
from render.problems import Place, failure

_EFFECTS = {
    "error": "An error makes the command fail.",
    "warning": "A warning makes a command fail only under `strict`.",
    "note": "A note never makes a command fail.",
}
_HEADING_OR_CODE_BLOCK = re.compile(r"^(#+ [^\n]*)|^```.*?^```", re.MULTILINE | re.DOTALL)


def run(name: str | None) -> None:
    """Print the page of the code `name`. With no name, list the codes."""
    terminal.show("\n".join(_listing()) if name is None else _page(_code_named(name)))


def _code_named(given: str) -> Code:
    # A message shows its code in brackets, which are easily copied with it.
    name = given.strip("[] ").lower().replace("_", "-")[:100]
    if name in codes.BY_NAME:
        return codes.BY_NAME[name]
    containing = [each for each in codes.BY_NAME if name and name in each]
    near = containing or get_close_matches(name, codes.BY_NAME, cutoff=0.7)
    guess = f"Did you mean {' or '.join(near[:5])}? " if near else ""
    remedy = f"{guess}`tls-render explain` lists all codes."
    raise failure(codes.INVALID_OPTION, Place(), f"there is no code {given[:100]!r}", remedy)


def _page(code: Code) -> str:
    effect = _EFFECTS[code.severity]
    if code.is_dated and code.severity == "warning":
        effect = "This one never makes a command fail, even under `strict`."
    severity = f"Usual severity: {code.severity}. {effect}"
    text = pages.page_of(code).markdown.replace("\n## ", f"\n{severity}\n\n## ", 1).rstrip()
    if "```sh" in text:  # some examples run `init` or `rotate`, which would edit a real app
        text = text.replace("\n## Example\n", "\n## Example\n\nTry it in an empty folder.\n", 1)
    return _HEADING_OR_CODE_BLOCK.sub(lambda m: style(m[0], bold=True) if m[1] else m[0], text)


def _listing() -> Iterator[str]:
    width = max(map(len, codes.BY_NAME))
    for topic, found in pages.by_topic().items():
        yield style(topic, bold=True)
        for page in found:
            yield f"  {page.code.name:{width}}  {page.code.severity:7}  {page.summary}"
        yield ""
    yield "For the reason, an example and the fix, run: tls-render explain CODE"
