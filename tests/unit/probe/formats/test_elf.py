"""The ELF reader against pyelftools, on made-up libraries and on those of real wheels."""

import io
import struct
from pathlib import Path

import numpy
import PIL
import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from harness.probe.formats.elf import Library, Linkage, read_linkage

NAMES = st.text("abR_.1", min_size=1, max_size=5)
UNDEFINED, TEXT, ABSOLUTE = 0, 1, 0xFFF1
# Their numbers among the sections that `libraries` writes.
STRINGS, SYMBOLS, SECTION_NAMES = 2, 3, 4


class Strings(bytearray):
    def add(self, text):
        start = len(self)
        self.extend(text.encode() + b"\0")
        return start


def needed_versions(versions, strings):
    """Write the table for {library: [version]}. The versions get the indexes from 2 on."""
    table, index = b"", 2
    for number, (library, own) in enumerate(versions.items(), 1):
        onward = 0 if number == len(versions) else 16 + 16 * len(own)
        table += struct.pack("<HHIII", 1, len(own), strings.add(library), 16, onward)
        for version in own:
            onward = 0 if version == own[-1] else 16
            table += struct.pack("<IHHII", 0, 0, index, strings.add(version), onward)
            index += 1
    return table


def elf_file(sections, machine):
    """Join sections, which are (type, flags, address, content, link, info, size of an entry)."""
    body, headers = b"", bytes(64)
    for kind, flags, address, content, link, info, entry in sections:
        place = 64 + len(body), len(content)
        headers += struct.pack("<IIQQQQIIQQ", 0, kind, flags, address, *place, link, info, 1, entry)
        body += content
    table = 64 + len(body), 0, 64, 56, 0, 64, len(sections) + 1, SECTION_NAMES
    start = struct.pack("<16sHHIQQQI6H", b"\x7fELF\2\1\1", 3, machine, 1, 0, 0, *table)
    return start + body + headers


@st.composite
def libraries(draw):
    strings, code = Strings(b"\0"), draw(st.binary(min_size=32, max_size=32))
    address = draw(st.sampled_from([0, 64, 0x401000]))
    versions = draw(st.dictionaries(NAMES, st.lists(NAMES, min_size=1, max_size=3, unique=True)))
    last_index = 1 + sum(map(len, versions.values()))
    symbols, indexes = bytes(24), bytes(2)
    for name in draw(st.lists(NAMES, max_size=8)):
        # Local, global or weak. No type, an object or a function.
        info = draw(st.sampled_from([1, 2, 0])) << 4 | draw(st.sampled_from([2, 1, 0]))
        section = draw(st.sampled_from([UNDEFINED, TEXT, ABSOLUTE]))
        place = address + draw(st.integers(0, 16)), draw(st.integers(0, 16))
        symbols += struct.pack("<IBBHQQ", strings.add(name), info, 0, section, *place)
        indexes += struct.pack("<H", draw(st.integers(0, last_index)))
    # The tag 1 is a needed library, 14 its own name, 29 a search path, and 0 ends the table.
    tags = [*draw(st.lists(st.sampled_from([1, 14, 29, 0]), max_size=6)), 0]
    dynamic = b"".join(struct.pack("<qQ", tag, strings.add(draw(NAMES))) for tag in tags)
    more = [(6, 3, 0, dynamic, STRINGS, 0, 16)]
    if versions:
        more += [
            (0x6FFFFFFE, 2, 0, needed_versions(versions, strings), STRINGS, len(versions), 0),
            (0x6FFFFFFF, 2, 0, indexes, SYMBOLS, 0, 2),
        ]
    sections = [
        (1, 6, address, code, 0, 0, 0),
        (3, 2, 0, bytes(strings), 0, 0, 0),
        (11, 2, 0, symbols, STRINGS, 1, 24),
        (3, 0, 0, b"\0", 0, 0, 0),
        *draw(st.permutations(more)),
    ]
    return elf_file(sections, draw(st.sampled_from([62, 183])))


def symbols_of(elf, *kinds):
    tables = [table for kind in kinds for table in elf.iter_sections(kind)]
    return [symbol for table in tables for symbol in table.iter_symbols()]


def expected_linkage(elf):
    (dynamic,) = elf.iter_sections("SHT_DYNAMIC")
    found = Linkage([tag.needed for tag in dynamic.iter_tags("DT_NEEDED")], set(), set(), {})
    by_index = {}
    for section in elf.iter_sections("SHT_GNU_verneed"):
        for library, versions in section.iter_versions():
            for version in versions:
                own = found.versioned.setdefault(library.name, {})
                by_index[version["vna_other"]] = own.setdefault(version.name, set())
    indexes = [symbol["ndx"] for symbol in symbols_of(elf, "SHT_GNU_versym")]
    for number, symbol in enumerate(symbols_of(elf, "SHT_DYNSYM")):
        if symbol["st_shndx"] != "SHN_UNDEF":
            found.defined.add(symbol.name)
        elif symbol["st_info"]["bind"] == "STB_GLOBAL":
            index = indexes[number] if indexes else None
            by_index.get(index, found.unversioned).add(symbol.name)
    return found


@pytest.mark.fuzz
@given(libraries())
def test_what_a_library_needs_and_defines(data):
    elf, library = ELFFile(io.BytesIO(data)), Library("made-up", data)
    assert library.linkage() == expected_linkage(elf)
    assert library.machine == {"EM_X86_64": 62, "EM_AARCH64": 183}[elf["e_machine"]]


@pytest.mark.fuzz
@given(libraries(), st.sampled_from(["R", "a", ""]))
def test_the_code_of_functions_by_name_or_else_all_code(data, word):
    elf = ELFFile(io.BytesIO(data))
    text, pieces = elf.get_section(TEXT), {}
    for symbol in symbols_of(elf, "SHT_DYNSYM"):
        is_function = symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_shndx"] == TEXT
        if is_function and word in symbol.name:
            start = symbol["st_value"] - text["sh_addr"]
            pieces[start] = text.data()[start : start + symbol["st_size"]]
    expected = b"".join(pieces.values()) if pieces else text.data()
    assert Library("made-up", data).code(word) == expected


@pytest.mark.fuzz
@given(libraries(), st.data())
def test_a_damaged_library_gives_its_needs_or_an_error_that_callers_expect(data, more):
    """A wheel may hold any file under the name of a library."""
    damaged = bytearray(data)
    # The headers of the sections are at the end, and have 64 bytes each.
    in_headers = st.builds(lambda n, at: -64 * n + at, st.integers(1, 7), st.sampled_from([4, 40]))
    places = st.integers(0, len(data) - 1) | in_headers
    for place in more.draw(st.lists(places, max_size=4)):
        damaged[place] = more.draw(st.integers(0, 255))
    try:
        needed = Library("damaged", bytes(damaged)).needed()
    except (ValueError, struct.error):
        return
    assert all(isinstance(name, str) for name in needed)


def test_sections_far_beyond_the_end_are_damage():
    data = bytearray(elf_file([], 62))
    struct.pack_into("<Q", data, 0x28, 1 << 63)
    with pytest.raises(ValueError, match="damaged"):
        Library("damaged", bytes(data))


@pytest.mark.parametrize(
    ("package", "pattern"),
    [(PIL, "_imaging.*.so"), (PIL, "_webp.*.so"), (numpy, "linalg/_umath_linalg.*.so")],
    ids=["imaging", "webp", "linalg"],
)
def test_a_library_of_a_real_wheel(package, pattern):
    (path,) = Path(package.__file__).parent.glob(pattern)
    found = read_linkage(path)
    assert found == expected_linkage(ELFFile(io.BytesIO(path.read_bytes())))
    assert found.versioned["libc.so.6"]


@pytest.mark.parametrize("content", [b"", b"INPUT(libc.so.6)", b"\x7fELF\1\1\1" + bytes(60)])
def test_a_file_of_another_kind_needs_nothing(tmp_path, content):
    (tmp_path / "lib.so").write_bytes(content)
    assert read_linkage(tmp_path / "lib.so") == Linkage([], set(), set(), {})
