"""pip's and conda's settings, and the secrets in them."""

import pytest

from harness.packages.indexes.settings import conda_source, pip_source, redact


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in (
        "XDG_CONFIG_HOME",
        "PIP_CONFIG_FILE",
        "PIP_INDEX_URL",
        "CONDARC",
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
