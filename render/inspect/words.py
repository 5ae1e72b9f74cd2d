"""Small pieces of English."""

from collections.abc import Sequence

_NUMBERS = ("no", "one", "two", "three", "four", "five")


def counted(number: int, noun: str, *, spelt: bool = False) -> str:
    amount = _NUMBERS[number] if number < (len(_NUMBERS) if spelt else 1) else f"{number:,}"
    return f"{amount} {noun}{'s' * (number != 1)}"


def some(items: Sequence[str], limit: int = 4) -> str:
    more = f" and {len(items) - limit} more" if items[limit:] else ""
    return ", ".join(items[:limit]) + more
