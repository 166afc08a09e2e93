"""`latest+pypi` from an empty cache to its first result, in time and disk.

It has a cache and image names of its own, and removes them after.
"""

import json
import os
import tempfile
from pathlib import Path

import docker

from benchmarks.common import IMGMATRIX, Scorecard, timed

RUN = (*IMGMATRIX, "run", "--quick", "--json", "--case", "transforms/read-image/500to224/t1")


def main() -> None:
    card = Scorecard()
    with tempfile.TemporaryDirectory() as folder:
        work, namespace = Path(folder), f"benchmark-{os.getpid()}"
        env = {"IMGMATRIX_CACHE": str(work / "cache"), "IMGMATRIX_NAMESPACE": namespace}
        (work / "matrix.yaml").write_text("axes: {torch: latest+pypi}")
        try:
            done = timed(RUN, work, env)
            (cell,) = json.loads(done.output)["cells"]
            image = docker.from_env().images.get(cell["image"]).attrs["Size"]
            cache = int(timed(["du", "--summarize", "--bytes", "cache"], work).output.split()[0])
        finally:
            for name in (f"{namespace}-cell", f"{namespace}-stack"):
                for own in docker.from_env().images.list(name):
                    own.remove()
    title = f"latest+pypi ({cell['releases']['torch']})"
    card.check(f"{title}, empty cache to first result", done.seconds / 60, "min", most=4)
    card.check(f"{title}, cache and image", (cache + image) / 1e9, "GB", most=6)
    card.finish()


if __name__ == "__main__":
    main()
