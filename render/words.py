"""Small pieces of English."""

from collections.abc import Sequence

_NUMBERS = ("no", "one", "two", "three", "four", "five")


def counted(number: int, noun: str, *, spelt: bool = False) -> str:
    """As in "no faults" and "1,000 objects". `spelt` writes small numbers as words."""
    amount = _NUMBERS[number] if number < (len(_NUMBERS) if spelt else 1) else f"{number:,}"
    return f"{amount} {noun}{'' if number == 1 else 's'}"


def some(items: Sequence[str], limit: int = 4) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(items) - limit} more" if items[limit:] else ""
    return ", ".join(items[:limit]) + more
