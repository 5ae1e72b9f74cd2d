"""A cursor reads through missing and mistyped fields, and knows where it stands."""

from functools import reduce

from hypothesis import given
from hypothesis import strategies as st

from render.manifests.resource import Node, Resource

keys = st.sampled_from("ab")
paths = st.lists(keys | st.integers(-1, 2), max_size=3).map(tuple)
values = st.recursive(
    st.none() | st.integers() | keys,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner),
)


@given(st.dictionaries(keys, values), paths, paths.filter(len))
def test_many_steps_at_once_are_the_same_as_one_by_one(body, first, rest):
    resource = Resource(body)
    slowly = reduce(Node.__getitem__, first + rest, resource.root)
    for node in (resource.at(first + rest), resource.at(first).at(*rest)):
        assert node.value is slowly.value
        assert node.path == slowly.path == first + rest
        assert node.key == slowly.key == rest[-1]
