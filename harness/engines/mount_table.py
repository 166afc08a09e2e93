"""List what is mounted on this machine."""

import os


def mount_table() -> dict[str, list[str]]:
    """Return the options of each mount point, such as `rw`. An upper mount hides a lower."""
    table = {}
    with open("/proc/self/mountinfo", "rb") as lines:
        for line in lines:
            path, options = line.split(b" ")[4:6]
            # The kernel writes a space as \040.
            plain = path.decode("unicode_escape").encode("latin-1")
            table[os.fsdecode(plain)] = options.decode().split(",")
    return table
