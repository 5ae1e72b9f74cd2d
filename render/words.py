"""Small pieces of English."""

from collections.abc import Sequence

_NUMBERS = ("no", "one", "two", "three", "four", "five")


def counted(number: int, noun: str, *, spelt: bool = False) -> str:
    """Count a noun, as in "no faults" or "1,000 objects". `spelt` spells out small numbers."""
    amount = _NUMBERS[number] if number < (len(_NUMBERS) if spelt else 1) else f"{number:,}"
    return f"{amount} {noun}{'' if number == 1 else 's'}"


def sentence(steps: Sequence[str]) -> str:
    """Join steps such as "set a" and "remove b" into one sentence, or into nothing if none."""
    text = ", and ".join(steps)
    return text and f"{text[0].upper()}{text[1:]}."


def some(items: Sequence[str], limit: int = 4) -> str:
    """List the first few names, and say how many more there are."""
    more = f" and {len(items) - limit} more" if items[limit:] else ""
    return ", ".join(items[:limit]) + more
