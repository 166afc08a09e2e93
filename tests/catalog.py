"""An index of made-up packages. Like PyPI's JSON API, it tells when each file was published."""

import hashlib
import io
import json
import tarfile

import pytest
from servers import Quiet, serving, unique, wheel


class Pages(Quiet):
    def do_GET(self):
        catalog, name = self.server.catalog, self.path.strip("/").rpartition("/")[2]
        if name in catalog.files:
            return self.answer(200, catalog.files[name])
        if name not in catalog.projects:
            return self.answer(404)
        page = {"meta": {"api-version": "1.0"}, "name": name, "files": catalog.projects[name]}
        kind = "application/vnd.pypi.simple.v1+json"
        return self.answer(200, json.dumps(page).encode(), Content_Type=kind)

    do_HEAD = do_GET


class Catalog:
    """In every text, {app} stands for the package app, whose real name no earlier test has used."""

    def __init__(self, ending=None):
        self.files, self.projects, self.origin = {}, {}, ""
        self._ending = unique("") if ending is None else ending

    def __getitem__(self, name):
        return name + self._ending

    def text(self, template):
        return template.format_map(self)

    def publish(self, name, number, code="", requires=(), day=None, python=None):
        """Publish release NUMBER.0, whose module has the number as N."""
        name, version = self[name], f"{number}.0"
        code, requires = self.text(f"N = {number}\n{code}"), list(map(self.text, requires))
        filename, data = f"{name}-{version}-py3-none-any.whl", wheel(name, version, code, requires)
        self.add(name, filename, data, day, python)

    def publish_sdist(self, name, number, day=None, more=None):
        name, version = self[name], f"{number}.0"
        members = {
            "PKG-INFO": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            "setup.py": f"import setuptools\nsetuptools.setup(name={name!r}, version={version!r})",
            f"{name}.py": f"N = {number}",
            **{path: self.text(text) for path, text in (more or {}).items()},
        }
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w:gz") as tar:
            for path, text in members.items():
                member = tarfile.TarInfo(f"{name}-{version}/{path}")
                member.size = len(text)
                tar.addfile(member, io.BytesIO(text.encode()))
        self.add(name, f"{name}-{version}.tar.gz", data.getvalue(), day)

    def add(self, name, filename, data, day=None, python=None):
        self.files[filename] = data
        self.projects.setdefault(name, []).append(
            {
                "filename": filename,
                "url": f"{self.origin}/files/{filename}",
                "hashes": {"sha256": hashlib.sha256(data).hexdigest()},
                "requires-python": python,
                **({"upload-time": f"{day}T12:00:00Z"} if day else {}),
            }
        )

    def series(self, name, last):
        for number in range(1, last + 1):
            self.publish(name, number)

    @property
    def settings(self):
        return {"PIP_EXTRA_INDEX_URL": f"{self.origin}/simple", "no_proxy": "127.0.0.1"}


@pytest.fixture
def catalog():
    made = Catalog()
    with serving(Pages, catalog=made) as port:
        made.origin = f"http://127.0.0.1:{port}"
        yield made
