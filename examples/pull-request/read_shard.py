"""Read a shard of 200 samples with the probe's tar reader."""

import io
import os
import tarfile
import tempfile

from harness.probe.formats.tarshards import samples

FOLDER = tempfile.TemporaryDirectory()
SHARD = os.path.join(FOLDER.name, "shard.tar")

with tarfile.open(SHARD, "w") as tar:
    for number in range(200):
        for field, data in (("jpg", bytes(20_000 + number)), ("cls", b"%d" % number)):
            member = tarfile.TarInfo(f"{number:07}.{field}")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))


def run():
    return " ".join(f"{s['__key__']}:{len(s['jpg'])}:{int(s['cls'])}" for s in samples(SHARD))
