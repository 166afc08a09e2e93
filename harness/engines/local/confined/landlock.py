"""Let this process write only in some folders, with Landlock (Linux 5.13 and newer)."""

import os
import struct

from harness.engines.local.confined import kernel

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_WRITE, _READ, _MOVE, _TRUNCATE = 1 << 1, 1 << 2, 1 << 13, 1 << 14
_REMOVE_OR_MAKE = sum(1 << bit for bit in range(4, 13))
_TCP = 0b11
# An older version refuses every move from one folder to another.
ALLOWS_MOVES = 2


def version() -> int:
    """Return the version of the kernel's Landlock, or 0 if it has none."""
    try:
        return kernel.call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def restrict(writable: list[str], hide_gpu: bool, offline: bool, unreadable: set[str]) -> None:
    known = version()
    to_write = _WRITE | (_TRUNCATE if known >= 3 else 0)
    to_change = to_write | _REMOVE_OR_MAKE | (_MOVE if known >= ALLOWS_MOVES else 0)
    devices = (name for name in os.listdir("/dev") if not (hide_gpu and kernel.is_gpu(name)))
    # A link such as /dev/stdout leads out of /dev.
    files = [path for name in devices if not os.path.islink(path := f"/dev/{name}")]
    rights = dict.fromkeys(["/proc", *files], to_write) | dict.fromkeys(writable, to_change)
    to_read = _READ if unreadable else 0
    for path in all_but(unreadable):
        rights[path] = rights.get(path, 0) | to_read
    refused = struct.pack("QQ", to_change | to_read, _TCP if offline and known >= 4 else 0)
    ruleset = kernel.call("syscall", _CREATE_RULESET, refused, len(refused), 0)
    for path in filter(os.path.exists, rights):
        descriptor = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", rights[path], descriptor)
        kernel.call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
        os.close(descriptor)
    kernel.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def all_but(paths: set[str]) -> list[str]:
    """List what lies beside these paths and beside each folder above them. Rules can only allow."""
    above = set()
    for path in paths:
        while path != "/":
            path = os.path.dirname(path)
            above.add(path)
    listed = (folder for folder in above if os.access(folder, os.R_OK))
    beside = {entry.path for folder in listed for entry in os.scandir(folder)} - above - paths
    # A rule for a link would allow its target.
    return [path for path in beside if not os.path.islink(path)]
