"""The entry point. Whatever goes wrong ends as a message and an exit code."""

import gc
import os
import sys
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    import click


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit with its code."""
    # Manifests are trees, with no cycles to find, and a fleet's are slow to search.
    gc.disable()
    from render.hosts.cli import cli  # only now that the collector is off

    arguments = sys.argv[1:]
    is_piped = sys.stdin and not sys.stdin.isatty()
    if not arguments and is_piped and "_TLS_RENDER_COMPLETE" not in os.environ:
        arguments = ["fn"]
    code = exit_code(cli, arguments)
    gc.freeze()  # or Python would search every manifest on its way out
    sys.exit(code)


def exit_code(command: "click.Command", arguments: list[str]) -> int:
    """Run `command`, and report on stderr whatever goes wrong."""
    from render.outputs import terminal
    from render.problems import problems_of

    try:
        command.main(arguments, prog_name="tls-render")
    except SystemExit as ended:
        return int(ended.code or 0)
    except Exception as error:
        terminal.report(problems_of(error))
    # As in diff(1), where 1 means that there are differences.
    return 2 if arguments[:1] == ["diff"] else 1
