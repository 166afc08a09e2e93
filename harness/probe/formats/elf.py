"""Read 64-bit ELF files, to find what a library needs, what it is bound to and what code it holds.

A cell has no binutils and gets no extra packages, so this reads the tables itself.
"""

from __future__ import annotations

import ctypes
import mmap
import struct
from pathlib import Path
from typing import Iterator, NamedTuple

MAGIC = b"\x7fELF\x02\x01\x01"
SYMBOL = struct.Struct("<IBBHQQ")
# The tag of a needed library in the dynamic section, and the index of "no version".
DT_NEEDED, UNVERSIONED = 1, 1
_DT_END = 0
# Types of sections, and the flag of one that holds code.
_SYMTAB, _RELA, _DYNAMIC, _DYNSYM, _VERNEED, _VERSYM = 2, 4, 6, 11, 0x6FFFFFFE, 0x6FFFFFFF
_EXECUTABLE = 4
# A symbol's binding, and its type.
_GLOBAL, _FUNCTION = 1, 2


class Linkage(NamedTuple):
    """What a library asks of the dynamic linker, and what it offers."""

    needed: list[str]
    defined: set[str]
    # An undefined symbol without a version may come from any library.
    unversioned: set[str]
    # The other undefined symbols, by the library that must have them and by version.
    versioned: dict[str, dict[str, set[str]]]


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
    binding: int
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


def read_linkage(path: Path) -> Linkage:
    """Read a library's dynamic tables. A file of another kind, such as a script, has none."""
    with path.open("rb") as stream:
        if stream.read(len(MAGIC)) != MAGIC:
            return Linkage([], set(), set(), {})
        # One of torch's libraries may have a gigabyte, of which the tables are a small part.
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return Library(str(path), data).linkage()


class Library:
    def __init__(self, path: str, data: bytes | mmap.mmap | None = None) -> None:
        """Read the file at `path`, unless its `data` is given."""
        if data is None:
            with open(path, "rb") as stream:
                data = stream.read()
        self.path, self.data = path, data
        if self.data[: len(MAGIC)] != MAGIC:
            raise ValueError(f"{path} is not a 64-bit little-endian ELF file")
        (self.machine,) = struct.unpack_from("<H", self.data, 0x12)
        (table,) = struct.unpack_from("<Q", self.data, 0x28)
        step, count = struct.unpack_from("<HH", self.data, 0x3A)
        if count and table > len(self.data):
            raise ValueError(f"{self.path} is damaged: its sections lie beyond its end")
        self._sections = [
            _Section(*struct.unpack_from("<IIQQQQI", self.data, table + step * index))
            for index in range(count)
        ]

    def needed(self) -> list[str]:
        """List the sonames of the libraries that this one is linked to."""
        found = []
        for section in self._of_type(_DYNAMIC):
            names = self._linked(section)
            for tag, value in struct.iter_unpack("<qQ", self._content(section)):
                if tag == _DT_END:
                    break
                if tag == DT_NEEDED:
                    found.append(_text(names, value))
        return found

    def linkage(self) -> Linkage:
        found = Linkage(self.needed(), set(), set(), {})
        by_index = {
            index: found.versioned.setdefault(library, {}).setdefault(version, set())
            for library, version, index in self._needed_versions()
        }
        indexes = [
            index
            for section in self._of_type(_VERSYM)
            for (index,) in struct.iter_unpack("<H", self._content(section))
        ]
        for table in self._of_type(_DYNSYM):
            for number, symbol in enumerate(self._symbols(table)):
                if symbol.section:
                    found.defined.add(symbol.name)
                elif symbol.binding == _GLOBAL:
                    index = indexes[number] if indexes else UNVERSIONED
                    by_index.get(index, found.unversioned).add(symbol.name)
        return found

    def supplier(self, name: str) -> str | None:
        """Return the file that supplies the function `name` to this loaded library.

        It follows the address that the dynamic linker wrote, so it is right whatever was preloaded
        and however many libraries define the name.
        """
        maps = mapped_files()
        base = next(start for start, _, path in maps if path == self.path)
        for section in self._of_type(_RELA):
            if section.link:
                names = [symbol.name for symbol in self._symbols(self._sections[section.link])]
                for slot, info, _ in struct.iter_unpack("<QQq", self._content(section)):
                    if names[info >> 32] == name:
                        address = ctypes.c_uint64.from_address(base + slot).value
                        return next((p for start, end, p in maps if start <= address < end), None)
        return None

    def code(self, word: str) -> bytes:
        """Return the code of the functions with `word` in their names, or all code if stripped."""
        pieces = {}
        for table in self._of_type(_SYMTAB, _DYNSYM):
            for symbol in self._symbols(table):
                defined = symbol.type == _FUNCTION and 0 < symbol.section < len(self._sections)
                if defined and word in symbol.name:
                    home = self._sections[symbol.section]
                    start = symbol.address - home.address + home.offset
                    pieces[start] = self.data[start : start + symbol.size]
        if pieces:
            return b"".join(pieces.values())
        return b"".join(self._content(each) for each in self._sections if each.flags & _EXECUTABLE)

    def _of_type(self, *types: int) -> list[_Section]:
        return [section for section in self._sections if section.type in types]

    def _content(self, section: _Section) -> bytes:
        return self.data[section.offset : section.offset + section.size]

    def _linked(self, section: _Section) -> bytes:
        """Return the table of the names that a section uses."""
        if section.link >= len(self._sections):
            raise ValueError(f"{self.path} is damaged: it refers to a section that it lacks")
        return self._content(self._sections[section.link])

    def _symbols(self, table: _Section) -> Iterator[_Symbol]:
        names = self._linked(table)
        for name, info, _, section, address, size in SYMBOL.iter_unpack(self._content(table)):
            yield _Symbol(_text(names, name), info >> 4, info & 15, section, address, size)

    def _needed_versions(self) -> Iterator[tuple[str, str, int]]:
        """Yield a library's name, the name of a version that it must have, and that one's index."""
        for section in self._of_type(_VERNEED):
            table, names = self._content(section), self._linked(section)
            start, step = 0, len(table)
            while step:
                count, library, place, step = struct.unpack_from("<2xHIII", table, start)
                for _ in range(count):
                    index, version, onward = struct.unpack_from("<6xHII", table, start + place)
                    yield _text(names, library), _text(names, version), index
                    place += onward
                start += step


def _text(names: bytes, offset: int) -> str:
    return names[offset : names.index(b"\0", offset)].decode(errors="replace")
