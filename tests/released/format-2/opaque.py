"""Its output cannot be compared."""


def run():
    return lambda: None
