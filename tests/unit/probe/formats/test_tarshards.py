import tarfile

import pytest
import webdataset
from hypothesis import given
from hypothesis import strategies as st
from support import write_tar

from harness.commands.check.findings import NOTES, PROBLEMS
from harness.commands.check.shard import read_shard
from harness.probe.formats.tarshards import ShardError, members, samples


@given(
    files=st.lists(st.tuples(st.text("aé.-", min_size=1, max_size=150), st.binary(max_size=1100))),
    mode=st.sampled_from(["w", "w:gz"]),
    form=st.sampled_from([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]),
)
def test_it_reads_what_tarfile_wrote(tmp_path_factory, files, mode, form):
    shard = write_tar(tmp_path_factory.getbasetemp() / "property.tar", files, mode, form)
    assert list(members(shard)) == files


def test_a_key_ends_at_the_first_dot_of_the_base_name(tmp_path):
    names = ["v1.0/a.JPG", "v1.0/._a.jpg", "v1.0/a.seg.png", "README", "v1.0/b.cls"]
    found = list(samples(write_tar(tmp_path / "s.tar", [(name, b"1") for name in names])))
    assert [sample["__key__"] for sample in found] == ["v1.0/a", "v1.0/b"]
    assert set(found[0]) == {"__key__", "__url__", "jpg", "seg.png"}


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:1024], "cut at byte 1024"),
        (lambda data: data[:1100], "cut at byte 1100"),
        (lambda data: data[:600], "inside a member"),
        (lambda data: data[:1030] + b"X" + data[1031:], "damaged"),
        (lambda data: data + data, "two tars are joined"),
    ],
)
def test_it_raises_where_tarfile_loses_samples(tmp_path, damage, words):
    path = tmp_path / "s.tar"
    write_tar(path, [("a.cls", b"1"), ("b.cls", b"2")])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ShardError, match=f"s.tar: .*{words}"):
        list(samples(str(path)))


def test_a_repeated_field_names_its_key(tmp_path):
    with pytest.raises(ShardError, match="key a: the field cls comes twice"):
        list(samples(write_tar(tmp_path / "s.tar", [("a.cls", b"1")] * 2)))


WORD = st.text("abZ09é-_ ", min_size=1, max_size=60).filter(lambda word: word[:2] != "__")
KEY = st.tuples(st.sampled_from(["", "./", "v1.0/", "a/b/"]), WORD).map("".join)
FIELDS = st.dictionaries(
    st.sampled_from(["jpg", "PNG", "seg.png", "txt", "npy"]), st.binary(min_size=1), min_size=1
)
FORMS = st.sampled_from([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])


def flat(content):
    return [(f"{key}.{name}", data) for key, own in content.items() for name, data in own.items()]


@given(st.dictionaries(KEY, FIELDS, min_size=1), st.sampled_from(["w", "w:gz", "w:xz"]), FORMS)
def test_it_gives_the_samples_that_webdataset_gives(tmp_path_factory, content, mode, form):
    shard = write_tar(tmp_path_factory.getbasetemp() / "same.tar", flat(content), mode, form)
    theirs = list(webdataset.WebDataset([shard], shardshuffle=False))
    for sample in theirs:
        sample.pop("__local_path__", None)
    assert list(samples(shard)) == theirs
    summary = read_shard(shard)
    assert (summary.samples, summary.findings) == (len(theirs), [])


EDIT = st.tuples(
    st.sampled_from(["overwrite", "header", "insert", "delete", "cut"]),
    st.integers(0, 1 << 16),
    st.one_of(st.binary(min_size=1, max_size=12), st.sampled_from([bytes(512), b"7" * 11, b"-1"])),
)


def edit(data, how, place, piece):
    """`header` changes a field and corrects the checksum, so that readers accept the change."""
    if how == "header":
        start = 512 * (place % max(1, len(data) // 512))
        field = start + (0, 124, 124, 156, 257, 345)[place % 6]
        data[field : field + len(piece)] = piece
        data[start + 148 : start + 156] = b" " * 8
        data[start + 148 : start + 155] = b"%06o\0" % sum(data[start : start + 512])
        return
    place %= len(data) + 1
    end = {"insert": place, "cut": len(data)}.get(how, place + len(piece))
    data[place:end] = b"" if how in ("delete", "cut") else piece


@pytest.mark.fuzz
@given(
    st.dictionaries(KEY, FIELDS, min_size=1, max_size=4),
    st.sampled_from(["w", "w", "w:gz", "w:bz2", "w:xz"]),
    FORMS,
    st.lists(EDIT, min_size=1, max_size=4),
)
def test_damage_gives_findings_and_never_a_silent_loss(
    tmp_path_factory, content, mode, form, edits
):
    path = tmp_path_factory.getbasetemp() / "fuzz.tar"
    write_tar(path, flat(content), mode, form)
    data = bytearray(path.read_bytes())
    if mode == "w":
        del data[len(data.rstrip(b"\0")) + 1600 :]
    for each in edits:
        edit(data, *each)
    path.write_bytes(data)
    summary = read_shard(str(path), lambda image: None)
    assert {finding.kind for finding in summary.findings} <= {*PROBLEMS, *NOTES}
    # A header that is believed, or content that is changed, may be well formed.
    if not summary.findings and all(how != "header" and any(piece) for how, _, piece in edits):
        assert summary.samples == len(content)
