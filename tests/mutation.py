"""Changes one field of a value. Hypothesis picks it, so a failure shrinks and names the field."""

import copy

from hypothesis import strategies as st

REMOVED = ...  # in place of a value: delete the field


def paths(value, path=()):
    """The keys that lead to each field and list item in a value."""
    keys = value if type(value) is dict else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield (*path, key)
        yield from paths(value[key], (*path, key))


def mutated(data, original, value):
    """A copy of `original` with `value` in one place. `data` is from `st.data()`."""
    *parents, last = data.draw(st.sampled_from(list(paths(original))), label="field")
    holder = changed = copy.deepcopy(original)
    for key in parents:
        holder = holder[key]
    if value is REMOVED:
        del holder[last]
    else:
        holder[last] = value
    return changed
