"""pip's and conda's settings, and the secrets in them."""

import pytest
import rattler

from harness.packages.indexes.pip_settings import pip_source
from harness.packages.indexes.settings import conda_source
from harness.redaction import redact


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in (
        "XDG_CONFIG_HOME",
        "PIP_CONFIG_FILE",
        "PIP_INDEX_URL",
        "CONDARC",
        "CONDA_EXE",
        "CONDA_CHANNEL_ALIAS",
    ):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def test_pips_variables_win_over_its_files(home, monkeypatch):
    (home / ".config/pip").mkdir(parents=True)
    (home / ".config/pip/pip.conf").write_text(
        "[global]\nindex-url = http://a.invalid/simple\nproxy = http://proxy.invalid\n"
    )
    assert pip_source().urls == ("http://a.invalid/simple",)
    monkeypatch.setenv("PIP_INDEX_URL", "http://b.invalid/simple")
    assert pip_source().urls == ("http://b.invalid/simple",)
    assert pip_source().proxies["https"] == "http://proxy.invalid"


def test_condas_custom_channel_and_certificate(home):
    (home / ".condarc").write_text(
        "custom_channels: {conda-forge: http://c.invalid/cloud/}\nssl_verify: /ca.pem"
    )
    assert conda_source().urls == ("http://c.invalid/cloud/conda-forge",)
    assert conda_source().verify == "/ca.pem"


def test_tokens_are_redacted():
    assert redact("at http://c.invalid/t/abc-1/x") == "at http://c.invalid/t/***/x"


PUBLIC = rattler.Channel("conda-forge").base_url
MINIFORGE = f"channels: [conda-forge]\nmirrored_channels: {{conda-forge: ['{PUBLIC}', other]}}\n"
OWN = "http://c.invalid/conda-forge"


@pytest.mark.parametrize(
    ("root", "user", "urls"),
    [
        (MINIFORGE, "", ()),
        (MINIFORGE, "channel_alias: http://c.invalid", (OWN,)),
        (MINIFORGE, f"channels: [{OWN}/]", (OWN,)),
        (MINIFORGE, f"mirrored_channels: {{conda-forge: [{OWN}, '{PUBLIC}']}}", (OWN,)),
        (f"channels: [{OWN}]", "channels: [bioconda]", (OWN,)),
        ("custom_channels: {conda-forge: 'http://c.invalid'}", "custom_channels: {a: b}", (OWN,)),
        ("channel_alias: http://root.invalid", "channel_alias: http://c.invalid", (OWN,)),
    ],
)
def test_condas_files_are_merged_and_a_mirror_outranks_the_public_hosts(
    home, monkeypatch, root, user, urls
):
    (home / "miniforge/condabin").mkdir(parents=True)
    (home / "miniforge/condabin/conda").touch(0o755)
    monkeypatch.setenv("PATH", str(home / "miniforge/condabin"))
    (home / "miniforge/.condarc").write_text(root)
    (home / ".condarc").write_text(user)
    assert conda_source().urls == urls
