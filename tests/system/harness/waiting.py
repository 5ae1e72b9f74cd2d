"""Polling with a deadline."""

import time


def wait_for(condition, timeout, explain):
    """The condition's first true result. `explain()` words the error if none comes in time."""
    deadline = time.monotonic() + timeout
    pause = 0.02
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"after {timeout} s: {explain()}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.4)
    return result
