"""Call the functions of the C library that Python lacks."""

import ctypes
import os

_LIBC = ctypes.CDLL(None, use_errno=True)

SET_CHILD_SUBREAPER, SET_NO_NEW_PRIVILEGES, DROP_CAPABILITY = 36, 38, 24


def call(function: str, *arguments: object) -> int:
    """Return the result, or raise OSError."""
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_LIBC, function)(*words)
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")
    return result


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)


def is_inside(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def is_gpu(device: str) -> bool:
    """Tell whether an entry of /dev leads to a GPU. WSL has `dxg`."""
    return device.startswith("nvidia") or device == "dxg"
