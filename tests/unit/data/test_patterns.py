import pytest

from harness.data import sources
from harness.data.patterns import shown
from harness.data.streams import Stream
from harness.errors import InputError
from harness.redaction import redact_reply


@pytest.mark.parametrize(
    "text",
    [
        "photos/my set::more?.tar",
        "https://example.org:8443/sets/train-{000..019}.tar",
        "https://example.org/split=train/0123456789abcdef0123.tar.gz",
        "http://[::1]:80/a.tar::http://[::1]:80/b.tar",
        "pipe:aws s3 cp s3://bucket/train-{0..9}.tar -",
        "pipe:cat data/a.tar.zst | zstd -dc",
    ],
)
def test_what_holds_no_secret_is_shown_whole(text):
    assert shown(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "https://me:hunter2@example.org/a.tar",
        "https://hunter2@example.org/a.tar",
        "https://me:a/hunter2@example.org/a.tar",
        "https://me:hunter2#x@example.org/a.tar",
        "https://me:x::hunter2@example.org/a.tar",
        "https://example.org/a.tar?mail=a@b&signature=hunter2",
        "https://example.org/a.tar#hunter2",
        "https://example.org/s/hunter2AbCdEfGh1234/a.tar",
        "https://example.org/download/hunter2AbCdEfGh1234",
        "https://example.org/hunter2-1a2b-3c4d-5e6f-7a8b9c0d1e2f/a.tar",
        "https://example.org/token=hunter2/a.tar",
        "https://example.org/a.tar&signature=hunter2",
        "pipe:curl example.org/hunter2AbCdEfGh1234/a.tar",
        "b.tar::https://example.org/a.tar?hunter2",
        "pipe:curl -H 'Authorization: Bearer hunter2' https://example.org/a.tar",
        "pipe:curl -uhunter2 --key=hunter2 -u me:x::hunter2 'https://example.org/a.tar?k=hunter2'",
        "pipe:TOKEN=hunter2 fetch hunter2 a.tar",
        "pipe:sh -c 'fetch hunter2 sets/a.tar'",
        "pipe:fetch 'hunter2 a.tar",
    ],
)
def test_a_secret_is_hidden(text):
    assert "hunter2" not in shown(text) + repr(sources.expand([text]))


def test_a_message_of_the_command_keeps_its_sense_and_loses_the_secrets(monkeypatch):
    monkeypatch.setenv("KEY", "from-the-shell")
    said = "denied for hunter2, key=from-the-shell, at https://example.org/a.tar?signed=77"
    expected = "denied for *** *** at https://example.org/a.tar?***"
    assert redact_reply(said, "fetch --login hunter2 --key $KEY a.tar") == expected


def test_streams_that_differ_only_in_a_secret_keep_names_of_their_own():
    found = sources.expand(["https://example.org/get?id={1..2}", "https://example.org/get?id=1"])
    assert found == ["https://example.org/get?*** #1", "https://example.org/get?*** #2"]
    assert [stream.source[-4:] for stream in found] == ["id=1", "id=2"]


@pytest.mark.parametrize("pattern", ["*", "pipe:*", "pipe:a.tar", "{pipe:a,x}.tar"])
def test_the_name_of_a_file_is_never_a_command(tmp_path, monkeypatch, pattern):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pipe:a.tar").touch()
    assert not any(
        isinstance(path, Stream) and "a.tar" in path for path in sources.expand([pattern])
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("s3://me:hunter2@bucket/a.tar", "pipe:aws s3 cp s3://"),
        ("gs://bucket/a.tar?hunter2", "pipe:gsutil cat gs://"),
        ("pipe:fetch hunter2 a-{0..3.tar", "braces"),
        ("https://example.org/{0..9999999}.tar?hunter2", "limit"),
    ],
)
def test_an_error_says_what_to_write_and_holds_no_secret(text, words):
    with pytest.raises(InputError, match=words) as caught:
        sources.expand([text])
    assert "hunter2" not in str(caught.value)
