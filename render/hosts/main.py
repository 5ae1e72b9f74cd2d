"""The entry point. Whatever goes wrong ends as a message and an exit code."""

import atexit
import gc
import os
import sys


def main() -> None:
    # Manifests are trees, with no cycles to find, and a fleet's are slow to search.
    gc.disable()
    atexit.register(gc.freeze)  # Python would search them once more on its way out
    from render.hosts import terminal
    from render.hosts.cli import cli
    from render.problems import NOWHERE, Failure, failure

    arguments = sys.argv[1:]
    if not arguments and sys.stdin and not sys.stdin.isatty():
        arguments = [] if "_TLS_RENDER_COMPLETE" in os.environ else ["fn"]
    try:
        cli.main(arguments, prog_name="tls-render")
    except Failure as failed:
        problems = failed.problems
    except MemoryError:
        problems = failure(NOWHERE, "out of memory", "Render fewer resources at a time.").problems
    except OSError as error:
        problems = failure(NOWHERE, f"{error.filename or 'I/O'}: {error.strerror}").problems
    except Exception as error:
        if os.environ.get("TLS_RENDER_DEBUG"):
            raise
        # The exception's own text could quote a key.
        remedy = "This is a bug in tls-render. TLS_RENDER_DEBUG=1 shows where."
        problems = failure(NOWHERE, f"unexpected {type(error).__name__}", remedy).problems
    terminal.report(problems)
    # As in diff(1), where 1 means that there are differences.
    sys.exit(2 if arguments[:1] == ["diff"] else 1)
