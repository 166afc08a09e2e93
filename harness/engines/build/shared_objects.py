"""Read what a shared library needs, and write one whose functions all fail.

No compiler is involved, because a toolchain is a larger download than the rest of a stack.
"""

import mmap
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.platforms import cell_platform

_MAGIC = b"\x7fELF\x02\x01\x01"
_SYMBOL = struct.Struct("<IBBHQQ")
# Types of sections.
_DYNAMIC, _DYNSYM, _VERNEED, _VERSYM = 6, 11, 0x6FFFFFFE, 0x6FFFFFFF
# Tags of the dynamic section.
_DT_NEEDED, _DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT = 1, 4, 5, 6, 10, 11
_DT_SONAME, _DT_RUNPATH = 14, 29
_DT_VERSYM, _DT_VERDEF, _DT_VERDEFNUM = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFD
# Types of segments, and their permissions.
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_READ_EXECUTE, _READ_WRITE = 5, 6
_GLOBAL, _GLOBAL_FUNCTION = 1, 0x12
_UNVERSIONED = 1
_VER_FLG_BASE = 1
_PAGE = 0x10000


@dataclass
class Linkage:
    """What a library asks of the dynamic linker, and what it offers."""

    needed: list[str] = field(default_factory=list)
    defined: set[str] = field(default_factory=set)
    # An undefined symbol without a version may come from any library.
    unversioned: set[str] = field(default_factory=set)
    # The other undefined symbols, by the library that must have them and by version.
    versioned: dict[str, dict[str, set[str]]] = field(default_factory=dict)


def read_linkage(path: Path) -> Linkage:
    """Read a library's dynamic tables. A file of another kind, such as a script, has none."""
    with path.open("rb") as stream:
        if stream.read(len(_MAGIC)) != _MAGIC:
            return Linkage()
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            (table,) = struct.unpack_from("<Q", data, 0x28)
            step, count = struct.unpack_from("<HH", data, 0x3A)
            headers = [
                struct.unpack_from("<4xI16xQQI", data, table + step * n) for n in range(count)
            ]
            tables, strings = dict.fromkeys((_DYNAMIC, _DYNSYM, _VERNEED, _VERSYM), b""), b""
            for kind, offset, size, link in headers:
                if kind in tables:
                    tables[kind] = data[offset : offset + size]
                if kind == _DYNSYM:
                    strings = data[headers[link][1] : headers[link][1] + headers[link][2]]
    return _linkage(tables, strings)


def _linkage(tables: Mapping[int, bytes], strings: bytes) -> Linkage:
    def text(offset: int) -> str:
        return strings[offset : strings.index(0, offset)].decode()

    entries = struct.iter_unpack("<qQ", tables[_DYNAMIC])
    found = Linkage([text(value) for tag, value in entries if tag == _DT_NEEDED])
    by_index = {
        index: found.versioned.setdefault(text(library), {}).setdefault(text(version), set())
        for library, version, index in _needed_versions(tables[_VERNEED])
    }
    indexes = [index for (index,) in struct.iter_unpack("<H", tables[_VERSYM])]
    for number, (name, info, _, section, _, _) in enumerate(_SYMBOL.iter_unpack(tables[_DYNSYM])):
        if section:
            found.defined.add(text(name))
        elif info >> 4 == _GLOBAL:
            index = indexes[number] if indexes else _UNVERSIONED
            by_index.get(index, found.unversioned).add(text(name))
    return found


def _needed_versions(table: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the offsets of a library's name and of a version's name, and the version's index."""
    start, step = 0, len(table)
    while step:
        count, library, place, step = struct.unpack_from("<2xHIII", table, start)
        for _ in range(count):
            index, version, onward = struct.unpack_from("<6xHII", table, start + place)
            yield library, version, index
            place += onward
        start += step


def failing_library(
    soname: str, functions: Mapping[str, set[str]], neighbours: Sequence[str], note: str
) -> bytes:
    """Return a library that defines the functions, given by version. No version is "".

    Each function returns an error code. The library loads its `neighbours` from its own folder.
    """
    strings = bytearray(f"\0{note}\0".encode())

    def string(text: str) -> int:
        strings.extend(f"{text}\0".encode())
        return len(strings) - len(text.encode()) - 1

    # The headers come first. A file offset is also an address, because nothing is moved.
    image = bytearray(64 + 4 * 56)

    def place(table: bytes, alignment: int = 16) -> int:
        image.extend(bytes(-len(image) % alignment) + table)
        return len(image) - len(table)

    code = place(cell_platform().return_error)
    versions = [soname, *sorted(filter(None, functions))]
    symbols = [
        (name, version) for version in sorted(functions) for name in sorted(functions[version])
    ]
    entries = (_SYMBOL.pack(string(name), _GLOBAL_FUNCTION, 0, 1, code, 0) for name, _ in symbols)
    dynamic = [
        *((_DT_NEEDED, string(name)) for name in neighbours),
        (_DT_SONAME, string(soname)),
        (_DT_RUNPATH, string("$ORIGIN")),
        (_DT_SYMTAB, place(bytes(_SYMBOL.size) + b"".join(entries))),
        (_DT_SYMENT, _SYMBOL.size),
        (_DT_HASH, place(_hash_table([name for name, _ in symbols]))),
    ]
    # The first definition names the library itself, and stands for "no version".
    indexes = [
        versions.index(version, 1) + 1 if version else _UNVERSIONED for _, version in symbols
    ]
    definitions = b""
    for number, version in enumerate(versions, 1):
        flags = _VER_FLG_BASE if number == 1 else 0
        # Each is a Verdef of 20 bytes and a Verdaux of 8. The last has no offset to a next one.
        to_next = 28 if number < len(versions) else 0
        definitions += struct.pack("<4H3I", 1, flags, number, 1, _hash(version), 20, to_next)
        definitions += struct.pack("<2I", string(version), 0)
    dynamic += [
        (_DT_VERSYM, place(struct.pack(f"<{len(indexes) + 1}H", 0, *indexes))),
        (_DT_VERDEF, place(definitions)),
        (_DT_VERDEFNUM, len(versions)),
        (_DT_STRTAB, place(bytes(strings))),
        (_DT_STRSZ, len(strings)),
        (0, 0),
    ]
    # The linker writes into the dynamic section, so that gets a page of its own.
    start = place(b"".join(struct.pack("<qQ", *entry) for entry in dynamic), _PAGE)
    headers = _headers(start, len(image) - start)
    return headers + image[len(headers) :]


def _headers(dynamic: int, size: int) -> bytes:
    segments = (
        (_PT_LOAD, _READ_EXECUTE, 0, dynamic, _PAGE),
        (_PT_LOAD, _READ_WRITE, dynamic, size, _PAGE),
        (_PT_DYNAMIC, _READ_WRITE, dynamic, size, 8),
        # Without it, the library would ask for an executable stack, which glibc 2.41 refuses.
        (_PT_GNU_STACK, _READ_WRITE, 0, 0, 16),
    )
    shared_object, machine = 3, cell_platform().elf_machine
    fields = (_MAGIC, shared_object, machine, 1, 0, 64, 0, 0, 64, 56, len(segments), 64, 0, 0)
    return struct.pack("<16s2HI3QI6H", *fields) + b"".join(
        struct.pack("<2I6Q", kind, flags, at, at, at, length, length, alignment)
        for kind, flags, at, length, alignment in segments
    )


def _hash_table(names: Sequence[str]) -> bytes:
    buckets, chains = [0] * (len(names) + 1), [0]
    for number, name in enumerate(names, 1):
        bucket = _hash(name) % len(buckets)
        chains.append(buckets[bucket])
        buckets[bucket] = number
    words = (len(buckets), len(chains), *buckets, *chains)
    return struct.pack(f"<{len(words)}I", *words)


def _hash(name: str) -> int:
    """Return the hash that the ELF standard defines for names."""
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value
