"""The entry point. Whatever goes wrong ends as a message and an exit code."""

import gc
import os
import sys
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    import click

# These print the manifests with their secrets, so their errors may quote another program. The
# output of every other command is meant for CI logs and pull requests.
_PRIVATE_COMMANDS = (["build"], ["fn"], ["argocd"], ["install-plugin"])


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit with its code."""
    # Manifests are trees, with no cycles to find, and a fleet's are slow to search.
    gc.disable()
    from render.hosts.cli import cli  # only now that the collector is off

    arguments = sys.argv[1:]
    is_piped = sys.stdin and not sys.stdin.isatty()
    if not arguments and is_piped and "_TLS_RENDER_COMPLETE" not in os.environ:
        arguments = ["fn"]
    has_folder = any(each.partition("=")[0] == "--out" for each in arguments)
    code = exit_code(cli, arguments, quotes=arguments[:1] in _PRIVATE_COMMANDS and not has_folder)
    gc.freeze()  # or Python would search every manifest on its way out
    sys.exit(code)


def exit_code(command: "click.Command", arguments: list[str], *, quotes: bool = False) -> int:
    """Run `command`, and report on stderr whatever goes wrong.

    With `quotes` or TLS_RENDER_DEBUG, an error also says what another program said.
    """
    from render.outputs import terminal
    from render.problems import problems_of

    try:
        command.main(arguments, prog_name="tls-render")
    except SystemExit as ended:
        return int(ended.code or 0)
    except Exception as error:
        quotes = quotes or bool(os.environ.get("TLS_RENDER_DEBUG"))
        terminal.report(each.with_quote_shown() if quotes else each for each in problems_of(error))
    # As in diff(1), where 1 means that there are differences.
    return 2 if arguments[:1] == ["diff"] else 1
