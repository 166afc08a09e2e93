"""Give this process a mount namespace in which the files are read-only, as a container's are."""

import os
import stat

from harness.engines.local.confined import kernel
from harness.engines.mount_table import mount_table

# Each is empty and writable in a container. Here it also shows what the machine has in it.
TEMPORARY = ("/tmp", "/dev/shm")

_NEW_MOUNTS, _NEW_USERS, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE = 1, 32, 1 << 12, 1 << 14
_PRIVATE, _FOLLOWING = 1 << 18, 1 << 19
# The kernel refuses to let a user clear these. It keeps the options for access times itself.
_KEPT = {"nosuid": 2, "nodev": 4, "noexec": 8}
_READ_ANY_FILE = 1


def enter(writable: list[str], hide_gpu: bool, offline: bool, follows_mounts: bool) -> None:
    """With `follows_mounts`, later mounts such as an automounter's appear, and are writable."""
    _unshare(_NEW_MOUNTS | (_NEW_NETWORK if offline else 0))
    _mount(None, "/", _RECURSIVE | (_FOLLOWING if follows_mounts else _PRIVATE))
    for path, options in mount_table().items():
        if "rw" in options and not kernel.is_inside(path, "/proc"):
            _make_read_only(path, options)
    for folder in filter(os.path.isdir, TEMPORARY):
        _make_private(os.path.realpath(folder))
    for path in writable:
        _mount(path, path, _BIND | _RECURSIVE)
        # These flags have the same numbers for `statvfs` as for `mount`.
        _mount(None, path, _REMOUNT | _BIND | (os.statvfs(path).f_flag & sum(_KEPT.values())))
    for name in filter(kernel.is_gpu, os.listdir("/dev") if hide_gpu else ()):
        if not os.path.isdir(f"/dev/{name}"):
            _mount(os.devnull, f"/dev/{name}", _BIND)
    _drop_capabilities()


def _unshare(flags: int) -> None:
    """Root needs no user namespace, in which it could not read the files of other users."""
    user, group = os.geteuid(), os.getegid()
    try:
        kernel.call("unshare", flags)
    except PermissionError:
        kernel.call("unshare", flags | _NEW_USERS)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "wb") as file:
                file.write(text.encode())


def _mount(source: str | None, path: str, flags: int, kind: bytes | None = None) -> None:
    kernel.call("mount", source and os.fsencode(source), os.fsencode(path), kind, flags, None)


def _make_read_only(path: str, options: list[str]) -> None:
    flags = sum(_KEPT.get(option, 0) for option in options)
    try:
        _mount(None, path, _REMOUNT | _BIND | _READ_ONLY | flags)
    except OSError:
        # A mount that is gone, covered or out of our reach is out of the program's reach too.
        if os.path.ismount(path) and not os.statvfs(path).f_flag & os.ST_RDONLY:
            raise


def _make_private(folder: str) -> None:
    """Cover a folder with a new one, and show each of its entries there, read-only."""
    original = os.open(folder, os.O_PATH)
    source = f"/proc/self/fd/{original}"
    names = os.listdir(folder) if os.access(folder, os.R_OK) else []
    _mount("tmpfs", folder, _KEPT["nosuid"] | _KEPT["nodev"], b"tmpfs")
    for name in names:
        old, new = f"{source}/{name}", f"{folder}/{name}"
        try:
            mode = os.lstat(old).st_mode
            if stat.S_ISLNK(mode):
                os.symlink(os.readlink(old), new)
                continue
            (os.mkdir if stat.S_ISDIR(mode) else os.mknod)(new)
            _mount(old, new, _BIND | _RECURSIVE)
        except OSError:
            continue  # It was deleted meanwhile, or is another user's.
    os.close(original)


def _drop_capabilities() -> None:
    """Keep a program that runs as root from mounting the files again."""
    with open("/proc/sys/kernel/cap_last_cap", "rb") as file:
        last = int(file.read())
    for capability in range(last + 1):
        if capability != _READ_ANY_FILE:
            kernel.prctl(kernel.DROP_CAPABILITY, capability)
