"""Audit loaders of one file, and print the replies. Usage: audit_each.py FILE NAME:RANKS..."""

import json
import os
import sys
import tempfile

import torch  # noqa: F401 (imported once, for all the forks)

from harness.probe.audit.conductor import audit
from harness.probe.protocol import wire

path, *loaders = sys.argv[1:]
path = os.path.abspath(path)
for name, ranks in (each.split(":") for each in loaders):
    if not (pid := os.fork()):
        os.chdir(tempfile.mkdtemp())
        params = {"path": path, "name": name, "setting": []}
        case = {"suite": "loader", "params": params, "folder": os.path.dirname(path)}
        request = {"case": case, "ranks": int(ranks), "seconds": 4, "replays": []}
        print(json.dumps({"name": name, **wire.reply(audit, request)}), flush=True)
        os._exit(0)
    os.waitpid(pid, 0)  # In a container, it also inherits orphans.
