"""Unpack the archive of a source."""

import shutil
import tarfile
import zipfile
from collections.abc import Collection
from pathlib import Path

from harness.errors import BuildError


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
