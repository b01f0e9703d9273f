"""Makes text that may be anybody's safe to show."""


def printable(text: str) -> str:
    """Escape what a terminal would obey, and what XML and UTF-8 cannot hold."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
