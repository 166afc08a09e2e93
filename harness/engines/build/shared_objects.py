"""Write a shared library whose functions all fail.

No compiler is involved, because a toolchain is a larger download than the rest of a stack.
"""

import struct
from collections.abc import Mapping, Sequence

from harness.platforms import cell_platform
from harness.probe.formats.elf import DT_NEEDED, MAGIC, SYMBOL, UNVERSIONED

# Tags of the dynamic section.
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT = 4, 5, 6, 10, 11
_DT_SONAME, _DT_RUNPATH = 14, 29
_DT_VERSYM, _DT_VERDEF, _DT_VERDEFNUM = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFD
# Types of segments, and their permissions.
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_READ_EXECUTE, _READ_WRITE = 5, 6
_GLOBAL_FUNCTION = 0x12
_VER_FLG_BASE = 1
_PAGE = 0x10000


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
    entries = (SYMBOL.pack(string(name), _GLOBAL_FUNCTION, 0, 1, code, 0) for name, _ in symbols)
    dynamic = [
        *((DT_NEEDED, string(name)) for name in neighbours),
        (_DT_SONAME, string(soname)),
        (_DT_RUNPATH, string("$ORIGIN")),
        (_DT_SYMTAB, place(bytes(SYMBOL.size) + b"".join(entries))),
        (_DT_SYMENT, SYMBOL.size),
        (_DT_HASH, place(_hash_table([name for name, _ in symbols]))),
    ]
    # The first definition names the library itself, and stands for "no version".
    indexes = [versions.index(version, 1) + 1 if version else UNVERSIONED for _, version in symbols]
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
    fields = (MAGIC, shared_object, machine, 1, 0, 64, 0, 0, 64, 56, len(segments), 64, 0, 0)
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
