"""Makes text safe to print. It imports nothing, so that the command line starts at once."""


def printable(text: str) -> str:
    """Spell out what a terminal would obey or hide: line breaks, escape codes, changes of direction."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
