import pytest

from render.manifests.editing import with_field
from render.problems import Failure

PATH = ("spec", "issuer", "alsoTrust")


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ("# end\n", 2, "spec:\n  issuer:\n    alsoTrust: 2\n# end\n"),
        ("spec:  # why\n", 2, "# why\nspec:\n  issuer:\n    alsoTrust: 2\n"),
        ("spec: {}", 2, "spec:\n  issuer:\n    alsoTrust: 2"),
        ("spec: { a: b }  # c\n", [2], 'spec: { a: b, "issuer": {"alsoTrust": [2]} }  # c\n'),
        ("spec: {issuer: {alsoTrust: [1]}}\n", [], 'spec: {issuer: {"alsoTrust": []}}\n'),
        (
            "spec:\n    issuer:\n        alsoTrust: [1]   # old\n\n    # next\n    b: 'c'\n",
            [],
            "spec:\n    issuer:\n        alsoTrust: []   # old\n\n    # next\n    b: 'c'\n",
        ),
        (
            "spec:\n  issuer:\n    alsoTrust: # a\n    - 1 # b\n    - '#no' # c\n    # d\n",
            [],
            "spec:\n  issuer:\n    # a\n    # b\n    # c\n    alsoTrust: []\n    # d\n",
        ),
        (
            "spec:\n  issuer:\n    text: |\n      é😀\n\n  b: 1\n",
            ["x\ny\n"],
            "spec:\n  issuer:\n    text: |\n      é😀\n    alsoTrust:\n    - |\n      x\n      y\n"
            "\n  b: 1\n",
        ),
        ("spec:\n  issuer:\n    type:\n", 2, "spec:\n  issuer:\n    type:\n    alsoTrust: 2\n"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_field_changes(before, value, after, newline):
    head = "kind: Other\nspec: {}\n---\nkind: Config\n"
    before, after = ((head + text).replace("\n", newline) for text in (before, after))
    assert with_field(before, "file", "Config", PATH, value) == after


def test_a_value_that_another_field_shares_is_left_alone():
    text = "kind: Config\nspec:\n  issuer: &shared {type: local}\n  other: *shared\n"
    with pytest.raises(Failure, match=r"can't be edited safely .*\n  Set it yourself, to \[2\]"):
        with_field(text, "file", "Config", PATH, [2])
