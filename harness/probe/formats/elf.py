"""Read 64-bit ELF files, to find what a loaded library is bound to and what code it holds.

A cell has no binutils and gets no extra packages, so this reads the tables itself.
"""

from __future__ import annotations

import ctypes
import struct
from typing import Iterator, NamedTuple

_SYMTAB, _RELA, _DYNAMIC, _DYNSYM = 2, 4, 6, 11
_NEEDED = 1
_EXECUTABLE = 4
_FUNCTION = 2


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class _Symbol(NamedTuple):
    name: str
    type: int
    section: int
    address: int
    size: int


def mapped_files() -> list[tuple[int, int, str]]:
    """Return the start, end and path of each file mapping of this process, lowest first."""
    found = []
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        for line in maps:
            fields = line.rstrip("\n").split(None, 5)
            if len(fields) == 6 and fields[5].startswith("/"):
                start, end = (int(address, 16) for address in fields[0].split("-"))
                found.append((start, end, fields[5]))
    return found


class Library:
    def __init__(self, path: str, data: bytes | None = None) -> None:
        """Read the file at `path`, unless its `data` is given."""
        if data is None:
            with open(path, "rb") as stream:
                data = stream.read()
        self.path, self.data = path, data
        if self.data[:6] != b"\x7fELF\x02\x01":
            raise ValueError(f"{path} is not a 64-bit little-endian ELF file")
        (self.machine,) = struct.unpack_from("<H", self.data, 0x12)
        (table,) = struct.unpack_from("<Q", self.data, 0x28)
        step, count = struct.unpack_from("<HH", self.data, 0x3A)
        self._sections = [
            _Section(*struct.unpack_from("<IIQQQQI", self.data, table + step * index))
            for index in range(count)
        ]

    def needed(self) -> list[str]:
        """List the sonames of the libraries that this one is linked to."""
        found = []
        for section in self._sections:
            if section.type == _DYNAMIC:
                names = self._content(self._sections[section.link])
                for tag, at in struct.iter_unpack("<qQ", self._content(section)):
                    if tag == _NEEDED:
                        found.append(names[at : names.index(b"\0", at)].decode(errors="replace"))
        return found

    def supplier(self, name: str) -> str | None:
        """Return the file that supplies the function `name` to this loaded library.

        It follows the address that the dynamic linker wrote, so it is right whatever was preloaded
        and however many libraries define the name.
        """
        maps = mapped_files()
        base = next(start for start, _, path in maps if path == self.path)
        for section in self._sections:
            if section.type == _RELA and section.link:
                names = [symbol.name for symbol in self._symbols(self._sections[section.link])]
                for slot, info, _ in struct.iter_unpack("<QQq", self._content(section)):
                    if names[info >> 32] == name:
                        address = ctypes.c_uint64.from_address(base + slot).value
                        return next((p for start, end, p in maps if start <= address < end), None)
        return None

    def code(self, word: str) -> bytes:
        """Return the code of the functions with `word` in their names, or all code if stripped."""
        pieces = {}
        for table in self._sections:
            for symbol in self._symbols(table) if table.type in (_SYMTAB, _DYNSYM) else ():
                defined = symbol.type == _FUNCTION and 0 < symbol.section < len(self._sections)
                if defined and word in symbol.name:
                    home = self._sections[symbol.section]
                    start = symbol.address - home.address + home.offset
                    pieces[start] = self.data[start : start + symbol.size]
        whole = (self._content(s) for s in self._sections if s.flags & _EXECUTABLE)
        return b"".join(pieces.values() or whole)

    def _content(self, section: _Section) -> bytes:
        return self.data[section.offset : section.offset + section.size]

    def _symbols(self, table: _Section) -> Iterator[_Symbol]:
        names = self._content(self._sections[table.link])
        for name, info, _, section, address, size in struct.iter_unpack(
            "<IBBHQQ", self._content(table)
        ):
            text = names[name : names.index(b"\0", name)].decode(errors="replace")
            yield _Symbol(text, info & 15, section, address, size)
