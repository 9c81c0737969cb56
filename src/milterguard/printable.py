"""Text from mail, made safe to show: it can move no cursor and reverse nothing around it."""


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c == "\xa0" else ascii(c)[1:-1] for c in text)
