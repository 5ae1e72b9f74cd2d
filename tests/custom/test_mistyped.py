"""An InferenceService or a workflow with one wrong field renders, or gives a proper error."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from render.problems import Failure
from tests.custom.specs import inference_service, inference_specs, workflow, workflow_specs
from tests.custom.support import SERVERS, SETTINGS
from tests.mutation import REMOVED, mutated
from tests.support import render

ORIGINALS = [
    *(inference_service(**inference_specs()[each]) for each in ("all", "canary", "workers")),
    *(workflow("CronWorkflow", **each) for each in workflow_specs().values()),
]
WRONG = [REMOVED, None, 1, "a", [], [1], [{}], {}, {"a": [1]}]


@pytest.mark.slow
@settings(max_examples=60)
@given(st.data(), st.sampled_from(ORIGINALS), st.sampled_from(WRONG))
def test_a_mistyped_field_never_crashes(data, original, value):
    changed = original | {"spec": mutated(data, original["spec"], value)}
    with suppress(Failure):
        assert render(SERVERS, changed, **SETTINGS).one(original["kind"])
