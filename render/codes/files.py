"""The codes for reading the input, and for writing the output."""

from render.codes.code import Code

INVALID_YAML = Code(
    "invalid-yaml",
    "error",
    "A file is not YAML or JSON that holds Kubernetes objects.",
    "Correct the line that the message names.",
)
REPEATED_KEY = Code(
    "repeated-key",
    "warning",
    "A mapping has a key twice, and only the last value counts. "
    "In a config, or in an object that tls-render edits, this is an error.",
    "Remove one, or merge the two.",
)
INVALID_OPTION = Code(
    "invalid-option",
    "error",
    "An option, an environment variable or an Argo CD parameter has a value that it can't take.",
    "Correct the one that the message names.",
)
INVALID_TEMPLATE = Code(
    "invalid-template",
    "error",
    "A replacement template fails, replaces nothing, or gives the wrong objects.",
    "Correct it in the `templates` folder, or copy the built-in one again.",
)
SETTING_IGNORED = Code(
    "setting-ignored",
    "error",
    "A replacement template does not write what a setting decides.",
    "Copy the built-in template of this release, and make your edits again.",
)
INVALID_INPUT = Code(
    "invalid-input",
    "error",
    "The input is wrong in a way that has no code of its own.",
    "Correct the field that the message names.",
)
EMPTY_INPUT = Code(
    "empty-input",
    "error",
    "There is nothing to read or to write. Argo CD would prune everything for that.",
    "Check the path.",
)
WRONG_PATH = Code(
    "wrong-path",
    "error",
    "A path does not lead to the file, folder or revision that is needed there.",
    "Correct the path.",
)
CONFLICTING_CONFIGS = Code(
    "conflicting-configs",
    "error",
    "One build has several configs, or a config differs from what was asked for.",
    "Keep one config, in the outermost overlay.",
)
WRONG_KUSTOMIZATION = Code(
    "wrong-kustomization",
    "error",
    "A kustomization lists tls-render in the wrong place, or would undo its work.",
    "List the config under `transformers`, in the outermost overlay.",
)
USED_APP_FAILS = Code(
    "used-app-fails",
    "error",
    "An app in `uses` does not render, and this app calls into it.",
    "Mend that app first.",
)
UNRENDERED_TEMPLATE = Code(
    "unrendered-template",
    "error",
    "The input still holds a `{{ }}` template.",
    "Render that template first.",
)
FILE_NOT_READ = Code(
    "file-not-read",
    "warning",
    "A file or folder near the input is not part of it.",
    "List it in `resources`, or move it away.",
)
FOLDER_NOT_READ = Code(
    "folder-not-read",
    "note",
    "A folder with no config can't be read offline, or it is unclear which cluster it goes to. "
    "Its calls are not judged.",
    "Give it a `tls-render.yaml`, or put the name of its trust domain in its path.",
    is_between_apps=True,
)
NOT_RENDERED = Code(
    "not-rendered",
    "warning",
    "`check` was given specs, and audits them as they stand.",
    "Add `--render`.",
)
STALE_OUTPUT = Code(
    "stale-output",
    "error",
    "Output was edited or renamed after its render, or its input has changed since.",
    "Render the original specs, in the outermost overlay.",
)
STALE_REFERENCE = Code(
    "stale-reference",
    "warning",
    "kustomize renamed an object, but not a field that names it.",
    "Add the `overlays/references` component, as docs/kustomize.md shows.",
)
UNUSED_ACCEPT = Code(
    "unused-accept",
    "note",
    "An entry of `accept` matches nothing, perhaps because its finding has been fixed.",
    "Remove the entry.",
)
NOT_VENDORED = Code(
    "not-vendored",
    "error",
    "A chart, a dependency or a base is not in the repository.",
    "Copy it into the repository, as docs/helm.md shows.",
)
INVALID_CHART = Code(
    "invalid-chart",
    "error",
    "A chart's archive is damaged, its schema is not JSON, or one of its links leads in a circle.",
    "Download the chart again, or correct the file that the message names.",
)
VALUES_NOT_VALIDATED = Code(
    "values-not-validated",
    "warning",
    "A chart's schema refers to another file or a URL, so it is not applied.",
    "Make the schema self-contained.",
)
UNSTABLE_CHART = Code(
    "unstable-chart",
    "warning",
    "A chart makes up a value at each run.",
    "Set that value.",
)
DEFAULT_NAMESPACE = Code(
    "default-namespace",
    "warning",
    "A chart in `helmCharts` has no namespace.",
    "Set its namespace.",
)
CONFINED = Code(
    "confined",
    "error",
    "The input names a plugin, a URL or a path outside the repository.",
    "Put the files in the repository.",
)
LIMIT = Code(
    "limit",
    "error",
    "The input passes a limit on size, time or memory.",
    "Split the input. docs/input.md lists the limits.",
)
PROGRAM_FAILED = Code(
    "program-failed",
    "error",
    "A program that tls-render runs is missing, or failed.",
    "Install it, or run it yourself to read its message.",
)
BUSY = Code(
    "busy",
    "error",
    "Another `rotate` is editing the same config.",
    "Let it end, and read what it says. It may have taken the step that you wanted.",
)
IO = Code(
    "io",
    "error",
    "A file can't be read or written.",
    "Check the path and its permissions.",
)
BUG = Code(
    "bug",
    "error",
    "tls-render has a fault of its own.",
    "Report it, with the trace that `TLS_RENDER_DEBUG=1` prints.",
)
