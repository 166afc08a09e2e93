"""Put the notes of a search into words."""


def first_line(reason: str | None) -> str:
    return (reason or "").partition("\n")[0].removesuffix(" Its last lines:").rstrip(".")
