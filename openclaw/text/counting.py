"""Write a count with its noun."""


def counted(n: int, noun: str) -> str:
    """Such as "1 turn" or "2,000 turns"."""
    return f"{n:,} {noun}{'s' * (n != 1)}"
