"""`diff` reads what a store does from the release's own output."""

import pytest

from tests.feast.specs import MODES, store
from tests.feast.test_projects import GIT, IN_SQL
from tests.samples import app


@MODES
@pytest.mark.parametrize("is_changed", [False, True])
def test_a_store_that_begins_to_apply_or_changes_its_auth(
    mode, is_changed, released, current, tmp_path
):
    spec = store(
        services=IN_SQL | {"runFeastApplyOnInit": False},
        feastProjectDir=GIT,
        authz={"kubernetes": {}},
    )
    folder = app(tmp_path / "app", spec, feast=mode)
    (tmp_path / "old.yaml").write_text(released("build", folder).stdout)
    if is_changed:
        app(folder, store(services=IN_SQL, feastProjectDir=GIT, authz={"noAuth": True}), feast=mode)

    said = current("diff", "old.yaml", folder, code=1).stdout

    assert ("begins to apply its Git repository at each pod start" in said) == is_changed
    assert ("changes its auth from Kubernetes to none" in said) == is_changed
