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

_SECCOMP, _SET_FILTER, _NEW_LISTENER = 317, 1, 8
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _ASK = 0x7FFF0000, 0x7FC00000
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTICE = struct.Struct("=QII16x6Q")
_CURRENT_FOLDER, _NO_FOLLOW = -100, 0x100
_LONGEST_PATH = 4096

# For each system call of x86-64, its arguments: a descriptor, a path, a link's path, flags, other.
_CALLS = {
    76: "p",  # truncate, which Landlock covers only from Linux 6.2.
    90: "p",  # chmod
    91: "d",  # fchmod
    92: "p",  # chown
    93: "d",  # fchown
    94: "l",  # lchown
    132: "p",  # utime
    188: "p",  # setxattr
    189: "l",  # lsetxattr
    190: "d",  # fsetxattr
    197: "p",  # removexattr
    198: "l",  # lremovexattr
    199: "d",  # fremovexattr
    235: "p",  # utimes
    260: "dp..f",  # fchownat
    261: "dp",  # futimesat
    268: "dp",  # fchmodat
    280: "dp.f",  # utimensat
    452: "dp.f",  # fchmodat2
    463: "dpf",  # setxattrat
    466: "dpf",  # removexattrat
    469: "dp..f",  # file_setattr
}


def listen() -> int:
    """Return a descriptor that is readable while this process or a later child waits in a call."""

    def step(code: int, value: int, jump: int = 0) -> bytes:
        return struct.pack("HBBI", code, jump, 0, value)

    tests = (step(_JUMP_IF_EQUAL, call, len(_CALLS) - n) for n, call in enumerate(_CALLS))
    steps = [step(_LOAD, 0), *tests, step(_RETURN, _ALLOW), step(_RETURN, _ASK)]
    code = ctypes.create_string_buffer(b"".join(steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    return kernel.call("syscall", _SECCOMP, _SET_FILTER, _NEW_LISTENER, program)


def answer(listener: int, writable: list[str]) -> None:
    """Let one waiting call go on if its file is in a writable folder, or else make it fail."""
    notice = bytearray(_NOTICE.size)
    # A signal may end the wait at any time. The program then makes its call again.
    with contextlib.suppress(FileNotFoundError):
        fcntl.ioctl(listener, _RECEIVE, notice)
        ticket, thread, _, *values = _NOTICE.unpack(notice)
        (call,) = struct.unpack_from("i", notice, 16)
        try:
            path = _path(thread, dict(zip(_CALLS[call], values, strict=False)))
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
