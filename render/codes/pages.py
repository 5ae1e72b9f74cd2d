"""The page of each code. Pages are read only when asked for, so they slow no other command."""

from importlib.resources import files
from typing import NamedTuple

from render.codes import BY_NAME, Code

# Each folder of pages, with its title.
_TOPICS = {
    "calls": "Calls and open ports",
    "certificates": "Certificates and keys",
    "specs": "Specs and syncs",
    "files": "Input and output",
}


class Page(NamedTuple):
    """What a code finds, why that matters, an example and the fix."""

    code: Code
    topic: str
    markdown: str

    @property
    def summary(self) -> str:
        """The sentence that says what the code finds."""
        return self._paragraph_under(f"# {self.code}")

    @property
    def reason(self) -> str:
        """The first paragraph on why that matters."""
        return self._paragraph_under("## Why it matters")

    @property
    def fix(self) -> str:
        """The first paragraph of the fix."""
        return self._paragraph_under("## Fix")

    def _paragraph_under(self, heading: str) -> str:
        below = self.markdown.partition(f"{heading}\n\n")[2]
        return " ".join(below.partition("\n\n")[0].split())


def page_of(code: Code) -> Page:
    """Read the page of one code."""
    [page] = [
        Page(code, topic, file.read_text(encoding="utf-8"))
        for folder, topic in _TOPICS.items()
        if (file := files("render.codes") / folder / f"{code}.md").is_file()
    ]
    return page


def by_topic() -> dict[str, list[Page]]:
    """Read every page. Within a topic, the pages are in the order of their names."""
    pages = [page_of(BY_NAME[name]) for name in sorted(BY_NAME)]
    return {topic: [each for each in pages if each.topic == topic] for topic in _TOPICS.values()}
