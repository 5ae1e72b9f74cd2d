"""The results of `check`, `preview` and `diff`, made in this process."""

import json

from render.analysis import analyse_alone
from render.analysis.app import App
from render.reports.diff import compare as comparing
from render.reports.diff import text
from render.reports.diff.result import Diff
from render.reports.preview.describe import describe
from render.reports.preview.formats import FORMATS
from render.reports.preview.result import Preview
from tests.support import TODAY


def analysed(rendered, today=TODAY):
    of_the_steps = tuple(each for each in rendered.problems if each.severity != "error")
    return analyse_alone(App.of(rendered._replace(problems=of_the_steps), today))


def check(resources, today, within_days, namespace):
    """Return the findings in manifests that have no config."""
    return analyse_alone(App("", today, resources, namespace)).audit(within_days)


def previewed(rendered, output, today=TODAY):
    return FORMATS[output](Preview([describe(analysed(rendered, today), rendered.settings)]))


def outline(rendered, today=TODAY):
    return json.loads(previewed(rendered, "json", today))


def compare(old, new):
    return comparing.compare(analysed(old), analysed(new)).found


def diff_text(old, new):
    return text.write(Diff([comparing.compare(analysed(old), analysed(new))]))
