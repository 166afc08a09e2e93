"""Pack a source tree so that the same files always have the same hash, and unpack sources."""

import hashlib
import io
import os
import shutil
import tarfile
import zipfile
from collections.abc import Collection
from pathlib import Path

from packaging.utils import canonicalize_name

from harness.errors import BuildError
from harness.packages.cache import Cache, file_sha256, write_atomically
from harness.packages.files import File

# Wheels are zip files, whose dates begin in 1980.
_MTIME = 946_684_800
_NOT_SOURCE = {".git", "__pycache__"}


def is_wheel(file: File) -> bool:
    return file.filename.endswith(".whl")


def pack_tree(name: str, version: str, folder: Path, source: str, cache: Cache) -> File:
    """Put a checkout into the cache as an archive, which a cell builds as it does an sdist."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as tar:
        for path in sorted(folder.rglob("*")):
            inside = path.relative_to(folder)
            if _NOT_SOURCE.intersection(inside.parts) or not (path.is_file() or path.is_symlink()):
                continue
            member, data = tarfile.TarInfo(f"source/{inside.as_posix()}"), b""
            if path.is_symlink():
                member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
            else:
                data = path.read_bytes()
                member.mode = 0o755 if path.stat().st_mode & 0o100 else 0o644
            member.size, member.mtime = len(data), _MTIME
            tar.addfile(member, io.BytesIO(data))
    name, data = canonicalize_name(name), packed.getvalue()
    file = File(
        source, name, version, f"{name}-{version}.tar", hashlib.sha256(data).hexdigest(), len(data)
    )
    path = cache.folder("files") / file.sha256 / file.filename
    if not path.is_file() or file_sha256(path) != file.sha256:
        write_atomically(path, data)
    return file


def _is_relative_link(member: tarfile.TarInfo) -> bool:
    return (member.issym() or member.islnk()) and not member.linkname.startswith("/")


def unpack_source(archive: Path, folder: Path, without: Collection[str] = ()) -> None:
    """Unpack the project in an archive as `folder`, except its top-level folders `without`."""

    def wanted(member: tarfile.TarInfo) -> bool:
        parts = Path(member.name).parts
        inside = not member.name.startswith("/") and ".." not in parts
        return inside and not any(part in without for part in parts[1:2])

    unpacked = folder.with_name(f"{folder.name}.unpacked")
    try:
        if archive.suffix == ".zip":
            shutil.unpack_archive(archive, unpacked, "zip")
        else:
            with tarfile.open(archive) as tar:
                # Python has had extraction filters only since 3.11.4. Links are unsafe without one.
                tar.extraction_filter = safe = getattr(tarfile, "data_filter", None)
                members = [m for m in tar if m.isfile() or (safe and _is_relative_link(m))]
                tar.extractall(unpacked, filter(wanted, members))
    except (tarfile.TarError, zipfile.BadZipFile, shutil.ReadError, EOFError) as error:
        raise BuildError(f"{archive.name} cannot be unpacked: {error}") from None
    tops = [top for top in unpacked.glob("*") if not top.name.startswith((".", "__MACOSX"))]
    if not tops:
        raise BuildError(f"{archive.name} holds no files")
    (tops[0] if len(tops) == 1 and tops[0].is_dir() else unpacked).rename(folder)
