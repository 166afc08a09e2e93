"""pip's and conda's own files, naming a private index behind a proxy, with a private authority."""

import json
import os
from types import SimpleNamespace

import docker
import pytest
import trustme
from servers import Files, Index, Tunnel, serving, unique

from harness.packages.cache import Cache

# The name resolves nowhere, so whatever reaches the index has come through the proxy.
HOST = "packages.test"
SECRETS = ("index-secret", "proxy-secret")
PLAIN = "axes: {pillow: pillow==13.0.0}\nsuites: []\nscripts: use.py\n"


@pytest.fixture
def company(project):
    authority, index = trustme.CA(), Index(f"me:{SECRETS[0]}")
    index.origin = f"https://{HOST}"
    authority.cert_pem.write_to_path(pem := project.folder / "authority.pem")
    with (
        serving(Files, authority.issue_cert(HOST), index=index) as port,
        serving(Tunnel, login=f"me:{SECRETS[1]}", target=port) as tunnel,
    ):
        address, proxy = (
            f"https://{index.login}@{HOST}",
            f"http://me:{SECRETS[1]}@127.0.0.1:{tunnel}",
        )
        pip = f"[global]\nindex-url = {address}/simple\nproxy = {proxy}\ncert = {pem}"
        conda = f"channel_alias: {address}/conda\nproxy_servers: {{https: '{proxy}'}}\n"
        files = (
            project.write("home/.config/pip/pip.conf", pip),
            project.write("home/.condarc", f"{conda}ssl_verify: {pem}"),
        )
        starts = ("PIP_", "UV_", "CONDA", "MAMBA", "XDG_CONFIG")
        env = {
            name: None for name in os.environ if name.startswith(starts) or "PROXY" in name.upper()
        }
        env |= {
            "HOME": str(project.folder / "home"),
            "IMGMATRIX_CACHE": str(Cache.default().root.parent),
        }
        yield SimpleNamespace(index=index, env=env, files=files, pem=pem)


def without_secrets(*texts):
    return not any(secret in text for secret in SECRETS for text in texts)


@pytest.mark.engine
@pytest.mark.network
def test_a_package_comes_through_pips_settings_and_leaves_no_password(project, company):
    project.write("use.py", "import os\nprint(dict(os.environ))")
    project.matrix(PLAIN)
    project.run("build")
    company.index.publish(name := unique("private"), "1.0")
    project.write("matrix.yaml", f"{PLAIN}packages: {name}")
    done = project.run("run", "--quick", "--json", "-o", "out", env=company.env)
    (cell,) = json.loads(done.stdout)["cells"]
    assert cell["releases"][name] == "1.0"

    kept = (*project.folder.glob("out/*.*"), project.folder / "matrix.lock")
    logs = Cache.default().folder("logs").iterdir()
    assert without_secrets(done.stdout, done.stderr, *(p.read_text() for p in (*kept, *logs)))
    assert HOST not in (project.folder / "matrix.lock").read_text()
    if project.engine == "docker":
        image = docker.from_env().images.get(cell["image"])
        files = project.run("shell", "*", "--", "bash", "-c", READ_THE_CELL, env=company.env).stdout
        assert f"Name: {name}" in files
        assert without_secrets(str(image.attrs), str(image.history()), files)
        image.remove()


READ_THE_CELL = "env; cat /opt/cell/pyvenv.cfg /opt/cell/lib/*/site-packages/*.dist-info/[A-Z]*"


def test_a_library_is_locked_through_condas_settings(project, company):
    company.index.channel("libjpeg-turbo", "7.0.0", "7.1.0", "7.1.90")
    project.matrix(
        "axes: {torch: 2.1.2, pillow: pillow==12.1.1, jpeg: libjpeg-turbo>=7}\nsuites: []"
    )
    env = {**company.env, "IMGMATRIX_CACHE": str(project.folder / "cache")}
    (cell,) = project.json("lock", env=env)["cells"]
    assert cell["releases"]["libjpeg-turbo"] == "7.1.0"
    assert without_secrets((project.folder / "matrix.lock").read_text())
    (moved,) = project.json("lock", "--upgrade", "--pre", env=env)["moved"]
    assert moved["packages"][0]["after"] == "7.1.90"


@pytest.mark.parametrize(
    "wish", ["packages: private", "include: {pillow: pillow==12.1.1, jpeg: libjpeg-turbo==7.0}"]
)
@pytest.mark.parametrize("fault", ["certificate", "401", "503"])
def test_a_refusal_names_its_cause_and_no_password(project, company, wish, fault):
    company.index.publish("private", "1.0")
    company.index.channel("libjpeg-turbo", "7.0.0")
    if fault == "certificate":
        trustme.CA().cert_pem.write_to_path(company.pem)
    elif fault == "401":
        company.index.login = "me:another"
    else:
        company.index.fault = lambda path: 503
    project.matrix(f"axes: {{pillow: pillow==13.0.0}}\nsuites: []\n{wish}")
    env = {**company.env, "IMGMATRIX_CACHE": str(project.folder / "cache")}
    done = project.run("lock", status=3, env=env)
    assert fault in done.stderr.lower()
    assert without_secrets(done.stderr)
