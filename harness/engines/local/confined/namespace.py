"""Give this process a mount namespace in which the files are read-only, as a container's are."""

import contextlib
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
# Mounts are slow and their number is limited, so the files of a larger folder get links.
_MOST_MOUNTS = 1000


def enter(
    writable: list[str],
    protected: list[str],
    hide_gpu: bool,
    offline: bool,
    replaced: dict[str, str],
    follows_mounts: bool,
) -> None:
    """With `follows_mounts`, later mounts such as an automounter's appear, and are writable."""
    _unshare(_NEW_MOUNTS | (_NEW_NETWORK if offline else 0))
    _mount(None, "/", _RECURSIVE | (_FOLLOWING if follows_mounts else _PRIVATE))
    for path, options in mount_table().items():
        if "rw" in options and not kernel.is_inside(path, "/proc"):
            _make_read_only(path, options)
    for folder in filter(os.path.isdir, TEMPORARY):
        _make_private(os.path.realpath(folder))
    by_folder: dict[str, dict[str, str]] = {}
    for path, other in replaced.items():
        folder, name = os.path.split(path)
        by_folder.setdefault(folder, {})[name] = other
    for number, folder in enumerate(sorted(by_folder)):
        _replace_entries(folder, by_folder[folder], f"/tmp/.imgmatrix-{os.getpid()}-{number}")
    for path in writable:
        _mount(path, path, _BIND | _RECURSIVE)
        # These flags have the same numbers for `statvfs` as for `mount`.
        _mount(None, path, _REMOUNT | _BIND | (os.statvfs(path).f_flag & sum(_KEPT.values())))
    for path in protected:
        _mount(path, path, _BIND | _RECURSIVE)
        kept = os.statvfs(path).f_flag & sum(_KEPT.values())
        _mount(None, path, _REMOUNT | _BIND | _READ_ONLY | kept)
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
    encoded_source = None if source is None else os.fsencode(source)
    kernel.call("mount", encoded_source, os.fsencode(path), kind, flags, None)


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
    names = os.listdir(folder) if os.access(folder, os.R_OK) else []
    _cover(folder)
    for name in names:
        # It may have been deleted meanwhile, or be another user's.
        with contextlib.suppress(OSError):
            _show(f"/proc/self/fd/{original}/{name}", f"{folder}/{name}")
    os.close(original)


def _replace_entries(folder: str, replaced: dict[str, str], aside: str) -> None:
    """Show other paths in the place of some entries of a folder. The rest is kept at `aside`."""
    if not os.path.isdir(folder):
        return  # The user has deleted it since the run began.
    _show(folder, aside)
    names = set(os.listdir(aside)) - replaced.keys()
    _cover(folder)
    for name in names:
        old, new = f"{aside}/{name}", f"{folder}/{name}"
        with contextlib.suppress(FileNotFoundError):
            if len(names) > _MOST_MOUNTS and stat.S_ISREG(os.lstat(old).st_mode):
                os.symlink(old, new)
            else:
                _show(old, new)
    for name, other in replaced.items():
        if os.path.lexists(other):
            _show(other, f"{folder}/{name}")
    _make_read_only(folder, ["nosuid", "nodev"])


def _cover(folder: str) -> None:
    _mount("tmpfs", folder, _KEPT["nosuid"] | _KEPT["nodev"], b"tmpfs")


def _show(old: str, new: str) -> None:
    """Make a file, a folder or a link appear at a new path as well."""
    mode = os.lstat(old).st_mode
    if stat.S_ISLNK(mode):
        os.symlink(os.readlink(old), new)
        return
    (os.mkdir if stat.S_ISDIR(mode) else os.mknod)(new)
    _mount(old, new, _BIND | _RECURSIVE)


def _drop_capabilities() -> None:
    """Keep a program that runs as root from mounting the files again."""
    with open("/proc/sys/kernel/cap_last_cap", "rb") as file:
        last = int(file.read())
    for capability in range(last + 1):
        if capability != _READ_ANY_FILE:
            kernel.prctl(kernel.DROP_CAPABILITY, capability)
