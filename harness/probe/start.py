"""The probe's entry point: `python start.py MODULE ARGUMENT...` calls that module's `main`.

The package is loaded from its folder under a private name. Its parent folder may hold the host's
own packages, and a user's script may have a `harness` of its own.
"""

import importlib
import os
import sys
import types

PACKAGE = "_imgmatrix"

# A DataLoader's worker that is spawned, and not forked, runs this file under the second name.
if __name__ in ("__main__", "__mp_main__"):
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    package = sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    package.__path__ = [os.path.dirname(here)]
if __name__ == "__main__":
    importlib.import_module(f"{PACKAGE}.probe.{sys.argv[1]}").main(*sys.argv[2:])
