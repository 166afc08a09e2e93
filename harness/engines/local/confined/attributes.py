"""Refuse what Landlock lets through: a change of a file's mode, owner, times or attributes.

seccomp stops the program at each such call, and the supervisor answers by the file's path.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import struct

from harness.engines.local.confined import kernel

_SET_FILTER, _NEW_LISTENER = 1, 8
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _ASK = 0x7FFF0000, 0x7FC00000
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTICE = struct.Struct("=QII16x6Q")
_CURRENT_FOLDER, _NO_FOLLOW = -100, 0x100
_LONGEST_PATH = 4096

# Each system call has its number on x86-64 and on aarch64, which lacks the old ones. Then come its
# arguments: a descriptor, a path, a link's path, flags, other.
CALLS = {
    "truncate": (76, 45, "p"),  # Landlock covers it only from Linux 6.2.
    "chmod": (90, None, "p"),
    "fchmod": (91, 52, "d"),
    "chown": (92, None, "p"),
    "fchown": (93, 55, "d"),
    "lchown": (94, None, "l"),
    "utime": (132, None, "p"),
    "setxattr": (188, 5, "p"),
    "lsetxattr": (189, 6, "l"),
    "fsetxattr": (190, 7, "d"),
    "removexattr": (197, 14, "p"),
    "lremovexattr": (198, 15, "l"),
    "fremovexattr": (199, 16, "d"),
    "utimes": (235, None, "p"),
    "fchownat": (260, 54, "dp..f"),
    "futimesat": (261, None, "dp"),
    "fchmodat": (268, 53, "dp"),
    "utimensat": (280, 88, "dp.f"),
    "fchmodat2": (452, 452, "dp.f"),
    "setxattrat": (463, 463, "dpf"),
    "removexattrat": (466, 466, "dpf"),
    "file_setattr": (469, 469, "dp..f"),
}
SECCOMP = {"x86_64": 317, "aarch64": 277}


def calls_of(machine: str) -> dict[int, str]:
    """Return the name of each call by its number on this kind of CPU."""
    found = {}
    for name, (on_x86, on_arm, _) in CALLS.items():
        if (number := {"x86_64": on_x86, "aarch64": on_arm}[machine]) is not None:
            found[number] = name
    return found


def listen() -> int:
    """Return a descriptor that is readable while this process or a later child waits in a call."""

    def step(code: int, value: int, jump: int = 0) -> bytes:
        return struct.pack("HBBI", code, jump, 0, value)

    machine = os.uname().machine
    calls = calls_of(machine)
    tests = (step(_JUMP_IF_EQUAL, call, len(calls) - n) for n, call in enumerate(calls))
    steps = [step(_LOAD, 0), *tests, step(_RETURN, _ALLOW), step(_RETURN, _ASK)]
    code = ctypes.create_string_buffer(b"".join(steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    return kernel.call("syscall", SECCOMP[machine], _SET_FILTER, _NEW_LISTENER, program)


def answer(listener: int, writable: list[str]) -> None:
    """Let one waiting call go on if its file is in a writable folder, or else make it fail."""
    notice = bytearray(_NOTICE.size)
    # A signal may end the wait at any time. The program then makes its call again.
    with contextlib.suppress(FileNotFoundError):
        fcntl.ioctl(listener, _RECEIVE, notice)
        ticket, thread, _, *values = _NOTICE.unpack(notice)
        (call,) = struct.unpack_from("i", notice, 16)
        *_, arguments = CALLS[calls_of(os.uname().machine)[call]]
        try:
            path = _path(thread, dict(zip(arguments, values, strict=False)))
            # What has no path, as a pipe or a missing file, is left to the kernel.
            is_allowed = any(kernel.is_inside(path, folder) for folder in writable)
            error = 0 if is_allowed or not os.path.lexists(path) else errno.EACCES
        except (OSError, OverflowError):
            error = errno.EACCES
        reply = struct.pack("=QqiI", ticket, 0, -error, 0 if error else _CONTINUE)
        fcntl.ioctl(listener, _SEND, reply)


def _path(thread: int, arguments: dict[str, int]) -> str:
    """Return the real path of the file that a call names."""
    own, name = f"/proc/{thread}", ""
    if address := arguments.get("p") or arguments.get("l"):
        with open(f"{own}/mem", "rb", buffering=0) as memory:
            data = os.pread(memory.fileno(), _LONGEST_PATH, address)
        name = os.fsdecode(data.partition(b"\0")[0])
    for alias in ("/proc/self", "/proc/thread-self", "/dev"):
        if name.startswith((f"{alias}/fd/", f"{alias}/cwd/")):
            name = own + name.removeprefix(alias)
    descriptor = ctypes.c_int(arguments.get("d", _CURRENT_FOLDER)).value
    start = f"{own}/cwd" if descriptor == _CURRENT_FOLDER else f"{own}/fd/{descriptor}"
    folder, last = os.path.split(os.path.join(start, name))
    if ("l" in arguments or arguments.get("f", 0) & _NO_FOLLOW) and last not in ("", ".", ".."):
        return os.path.join(os.path.realpath(folder), last)
    return os.path.realpath(os.path.join(folder, last))
