"""A token is planted in each input that can carry one, and every output is searched for it."""

import json
import logging
import platform
import string
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from harness import redaction
from harness.cli import output
from harness.commands.run.finish import finish_run
from harness.commands.run.options import RunOptions
from harness.commands.run.start import choose_run
from harness.engines.docker.export import _env_line
from harness.errors import InputError
from harness.experiment.plan import open_recorder
from harness.matrix.load import load
from harness.packages.indexes.pip_settings import pip_source
from harness.packages.lock.file import Lock, read_lock
from harness.packages.lock.parts import Part, PartKind
from harness.progress import Progress
from harness.redaction import holds_secret, redact, redact_json, redact_variables
from harness.report import formats
from harness.results import store

COMMIT = "0123456789abcdef0123456789abcdef01234567"
# A token of any form: where it stands in its input is all that shows that it is one.
TOKENS = st.text(string.ascii_letters + string.digits + "-_", min_size=2, max_size=30).map(
    "madeup{}".format
)
RANDOM_TOKENS = st.text(string.ascii_letters + string.digits, min_size=10).map("MADEUP1{}".format)
ADDRESSES = [
    "https://me:{}@index.invalid/simple/",
    "https://{}@index.invalid/simple/",
    "https://index.invalid/{}/simple/",
    "https://index.invalid/team/t/{}/simple/",
    "https://index.invalid/simple/?token={}",
    "https://index.invalid/simple/#{}",
]
NAMES = ["HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "wandb_api_key", "GITHUB_PAT"]
MATRIX = """
axes:
  torch: 2.13.0
  pillow: pillow==12.1.1
  jpeg: libjpeg-turbo==3.2.0
  env: {a: {}, b: %s}
suites: []
scripts: [works.py, fails.py]
"""


@pytest.fixture(autouse=True)
def forget():
    redaction.reset()
    yield
    redaction.reset()


def plant(carrier, token, address, name, patch):
    """Put the token into one input. Return a cell's variables, and a text that quotes the input."""
    address, variables = address.format(token), {}
    if carrier == "cell's variable":
        variables, quoted = {name: token}, token
    elif carrier == "address in a cell's variable":
        variables = {"DATABASE": f"postgres://me:{token}@db.invalid/x"}
        quoted = f"{variables['DATABASE']} refused {token}"
    elif carrier == "cell's index":
        variables, quoted = {"PIP_INDEX_URL": address}, address
    elif carrier == "own variable":
        patch.setenv(name, token)
        quoted = token
    elif carrier == "proxy":
        patch.setenv("https_proxy", quoted := f"me:{token}@proxy.invalid:8080")
    else:
        quoted = f"{address}pillow/"
    if carrier == "index variable":
        patch.setenv("UV_INDEX_URL", address)
    redaction.reset()
    if carrier == "pip.conf":
        Path("pip.conf").write_text(f"[global]\nextra-index-url = {address}")
        patch.setenv("PIP_CONFIG_FILE", str(Path("pip.conf").absolute()))
        patch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
        pip_source()
    if carrier.startswith(("--", "own @")):
        Path("r.txt").write_text(f"{carrier} {address}\n")
        Path("r.yaml").write_text("include: [{requirements: r.txt, python: 3.11}]")
        load(Path("r.yaml"))
    return variables, f"It said: {quoted}"


def store_a_run(project, variables, said):
    project.matrix(MATRIX % json.dumps(variables))
    project.write("works.py", "")
    project.write("fails.py", "")
    request = RunOptions(engine="local", folder=project.folder / "out")
    with (
        choose_run(load(project.folder / "matrix.yaml"), request, Progress()) as chosen,
        open_recorder(chosen.cells, chosen.cases, chosen.options) as recorder,
    ):
        record = recorder.record
        for cell in (each.id for each in recorder.run.plan.cells):
            record({"event": "cell", "cell": cell, "status": "ok", "proof": {"pillow": "12.1.1"}})
            stage = {"name": "stdout", "arrays": [], "text": said, "text_sha256": cell}
            pair = {"event": "case", "cell": cell, "case": "script/works"}
            record({**pair, "status": "ok", "stages": [stage], "untimed": True})
            failure = {"status": "failed", "kind": "exited", "reason": said, "details": said}
            record({**pair, "case": "script/fails", **failure})
        record({"event": "end"})
        return finish_run(recorder.run, project.folder / "matrix.yaml", Progress())


@pytest.mark.parametrize(
    "carrier",
    [
        *("cell's variable", "address in a cell's variable", "own variable", "proxy"),
        *(
            "cell's index",
            "index variable",
            "pip.conf",
            "--extra-index-url",
            "--find-links",
            "own @",
        ),
    ],
)
@settings(
    max_examples=6,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(token=TOKENS, address=st.sampled_from(ADDRESSES), name=st.sampled_from(NAMES))
def test_no_output_holds_a_planted_token(project, tmp_path, capsys, carrier, token, address, name):
    project.folder = Path(tempfile.mkdtemp(dir=tmp_path))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.folder)
        patch.setenv("IMGMATRIX_CACHE", str(project.folder / "cache"))
        patch.setattr(platform, "processor", lambda: "")  # It would start `uname`.
        variables, said = plant(carrier, token, address, name, patch)
        report = store_a_run(project, variables, said)
        outputs = {path.name: path.read_text() for path in Path("out").glob("*.*")}
        outputs |= {kind: report.render(kind) for kind in formats.SUFFIXES}
        outputs["lock"] = Lock(impossible={Part(PartKind.PACKAGES, "3.11"): said}).text()
        outputs["export"] = "".join(_env_line(*each) for each in variables.items())
        output.say(said)
        output.print_text(said)
        output.print_json({"error": {"message": said}})
        outputs["printed"] = "".join(capsys.readouterr())
    assert [where for where, text in outputs.items() if token in text] == []
    for where in ("events.jsonl", "report.html", "json", "junit", "terminal", "lock", "printed"):
        assert "It said" in outputs[where]
    # The texts are now the same, and the hashes still tell that the outputs differ.
    changed = [row["output_changed"] for row in json.loads(outputs["json"])["results"]]
    assert changed.count(True) == 1


@given(RANDOM_TOKENS, st.sampled_from([*ADDRESSES, "https://{}.index.invalid/", "s3://b/{}/x"]))
def test_a_random_token_is_hidden_in_an_address_that_no_input_named(token, address):
    text = f"403 for url: '{address.format(token)}'."
    assert token not in redact(text)
    assert holds_secret(text)


@given(st.lists(st.sampled_from([*ADDRESSES, *"@:/?#'=* x", "://", "HF_TOKEN=", "{}"])), TOKENS)
def test_redacting_twice_changes_nothing_more(parts, token):
    once = redact(" ".join(parts).format(*[token] * len(parts)))
    assert redact(once) == once


@given(st.text(min_size=6).filter(lambda text: text.isprintable() and " " not in text))
def test_a_secret_with_any_characters_is_hidden_in_each_spelling(ending):
    secret = f"MADEUP{ending.replace('*', '')}1"
    redaction.remember_variables({"A_PASSWORD": secret})
    for spelling in (secret, repr(secret), json.dumps(secret), quote(secret, safe="")):
        assert "MADEUP" not in json.dumps(redact_json({"text": spelling, "x": f"a {spelling}"}))


def test_a_secret_that_a_cell_has_cut_is_hidden():
    secret = "MADEUP1" + string.ascii_lowercase
    redaction.remember_variables({"HF_TOKEN": secret})
    assert redact(f"{secret[5:]} and {secret[:20]}") == "*** and ***"


def test_a_bad_line_of_pips_settings_is_quoted_without_its_token(project, monkeypatch):
    file = project.write("pip.conf", "index-url = https://index.invalid/madeup/simple\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(file))
    with pytest.raises(InputError) as caught:
        pip_source()
    assert "https://index.invalid/***/" in redact(caught.value.cause)


def test_a_path_that_urllib3_names_without_its_host_is_hidden():
    redaction.remember_addresses("https://index.invalid/madeup/simple")
    assert redact("with url: /madeup/simple/six/?a=b (x)") == "with url: /***/simple/six/?*** (x)"


@pytest.mark.parametrize(
    "text",
    [
        f"git+https://example.org/python-pillow/Pillow.git@{COMMIT}#egg=pillow",
        f"see https://example.org/me/ImageProcessingToolkit2/commit/{COMMIT}.",
        "git+ssh://git@example.org/me/pillow-simd@v9.5.0.post2",
        "https://__token__:${TOKEN}@example.org/${PATH_TOKEN}/simple?key=${KEY}",
        "https://example.org/whl/cu124/torch-2.6.0%2Bcu124-cp311-cp311-manylinux2014_x86_64.whl",
        f"file:///tmp/{COMMIT}/a.whl",
        "TOKENIZERS_PARALLELISM=false MAX_TOKENS=100000 HF_HUB_DISABLE_IMPLICIT_TOKEN=1",
        "KEY_POINTS=coco17 SORT_KEY=name PASS_RATE=0.95 TOKEN_LIMIT=4096 AUTH_TYPE=bearer",
        "See https://example.org/docs/notes/cuda.html#environment-variables.",
        "s3://bucket/OpenImagesV7Train/a.tar",
        f"https://example.org/packages/01/23/{COMMIT}{COMMIT[:20]}/a-1.0-py3-none-any.whl",
    ],
)
def test_what_is_no_secret_stays(text):
    assert redact(text) == text
    assert not holds_secret(text)


@pytest.mark.parametrize("word", ["pillow", "failed", "script", "my-long-project-name"])
def test_a_secret_that_is_a_word_changes_no_id_key_or_path(word):
    redaction.remember_variables({"PROJECT_KEY": word})
    names = {word: word, "case": f"script/{word}", "base": f"/home/me/a b/{word}", "n": [1, None]}
    assert redact_json({**names, "text": word}) == {**names, "text": "***"}


def test_a_cells_variable_is_hidden_by_its_name_or_its_form():
    plain = {"N": "4", "MALLOC_TRIM_THRESHOLD_": "18446744073709551615", "HF_TOKEN": None}
    secret = {"DB_PASS": "abc1", "MINE": "MADEUP1a2b3c4d5e6f7", "HUB": "hf_MADEUP"}
    assert redact_variables(plain | secret) == plain | dict.fromkeys(secret, "***")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("KEY_POINTS", "coco17"),
        ("LABEL_KEY", "category"),
        ("MODEL", "MobileNetV3LargeQuant"),
        ("BLUR", "sigma=2.0"),
        ("CUDA_VISIBLE_DEVICES", "GPU-01234567-89ab-cdef-0123-456789abcdef"),
        ("MALLOC_CONF", "background_thread:true,metadata_thp:always"),
    ],
)
def test_a_harmless_variable_is_shown_and_exported(name, value):
    assert redact_variables({name: value}) == {name: value}
    assert redact(f"It has {value}") == f"It has {value}"
    assert _env_line(name, value) == f'ENV {name}="{value}"'


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("WANDB_KEY", "madeup1"),
        ("HF_TOKEN_2", "madeup1"),
        ("DB_PASSWORD_PROD", "madeup1"),
        ("TOKEN_FOR_CI", "madeup1-x"),
        ("DATABASE", "host=db password=madeup1"),
        ("STORAGE", "AccountName=me;AccountKey=madeup1"),
        ("OPTIONS", "--fast --api-key madeup1"),
        ("SETTINGS", '{"user": "me", "token": "madeup1"}'),
    ],
)
def test_a_secret_is_hidden_whatever_surrounds_it_or_its_name(name, value):
    assert redact_variables({name: value}) == {name: "***"}
    assert "madeup" not in redact(f"It has {value}")


def test_a_run_and_a_lock_of_an_older_release_are_redacted_on_reading(project, monkeypatch):
    monkeypatch.setenv("IMGMATRIX_CACHE", str(project.folder / "cache"))
    monkeypatch.setattr(platform, "processor", lambda: "")
    store_a_run(project, {"HF_TOKEN": "madeup-token"}, "It said: madeup-token")
    for name in (store.PLAN, store.EVENTS):
        path = project.folder / "out" / name
        path.write_text(path.read_text().replace("***", "madeup-token"))
    printed = project.run("report", "out", "--format", "json").stdout
    assert "It said: ***" in printed
    assert "madeup" not in printed
    lock = Lock(impossible={Part(PartKind.PACKAGES, "3.11"): "https://me:pw@index.invalid/"}).text()
    old = read_lock(project.write("old.lock", lock.replace("***", "me:pw")))
    assert list(old.impossible.values()) == ["https://***@index.invalid/"]
    project.write(f"out/{store.LOCK}", lock.replace("***", "me:madeup"))
    project.run("share", "out", "-o", "copy")
    copied = {path.name: path.read_text() for path in (project.folder / "copy").iterdir()}
    assert {store.PLAN, store.LOCK} <= copied.keys()
    assert [name for name, text in copied.items() if "madeup" in text] == []


def test_what_a_library_writes_to_standard_error_is_redacted(capsys):
    handler = logging.StreamHandler(redaction.RedactingStream(sys.stderr))
    handler.emit(logging.makeLogRecord({"msg": "retrying https://hub.invalid/a?sig=madeup"}))
    assert capsys.readouterr().err == "retrying https://hub.invalid/a?***\n"


@pytest.mark.parametrize(
    "address", ["https://example.org/MADEUP1a2b3c4d5e6f7/pillow", "https://madeup@example.org/p"]
)
def test_a_source_whose_address_would_put_a_token_in_the_lock_is_refused(project, address):
    project.write("matrix.yaml", f"axes: {{pillow: 'pillow @ git+{address}@main'}}")
    errors = project.run("list", status=2).stderr
    assert "credential helper" in errors
    assert "madeup" not in errors.lower()
