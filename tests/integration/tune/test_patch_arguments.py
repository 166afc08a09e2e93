"""The arguments of a real DataLoader: traced, patched by git, and read again from the new run."""

import json
import shutil
import subprocess
from contextlib import chdir

import pytest
from support import ROOT

from harness.commands.tune.patch.write import write_patch
from harness.probe.protocol.loaders import Setting
from harness.suites.references import Reference

pytestmark = pytest.mark.engine

ADVICE = Setting(workers=5, prefetch=4, persistent=True)
ALIGNED = " " * len("loader = DataLoader(")
HEAD = """\
import argparse, os
import library
from torch.utils.data import DataLoader
parser = argparse.ArgumentParser()
parser.add_argument("-j", "--workers", type=int, default=2)
parser.add_argument("--lr", default=0.1)
parser.add_argument("--seed", default=1)
args, _ = parser.parse_known_args()
data = range(9)
"""
LIBRARY = """
    import argparse, dataclasses
    from torch.utils.data import DataLoader

    def create(data, jobs=1, prefetch=None, keep=False):
        options = dict(num_workers=jobs, persistent_workers=keep)
        options["prefetch_factor"] = prefetch
        options.update(batch_size=1)
        return DataLoader(data, **options)

    def fixed(data):
        return DataLoader(data, num_workers=2)

    def prepare(loader):
        names = ("num_workers", "prefetch_factor", "persistent_workers")
        return DataLoader(loader.dataset, **{name: getattr(loader, name) for name in names})

    @dataclasses.dataclass
    class Trainer:
        args: object

        def loader(self):
            options = {"num_workers": self.args.workers}
            return prepare(DataLoader(range(9), **options))
"""
# For each script: its body, the flags that are advised, and a text that the patched script has.
CHANGED = {
    "literal": (
        "loader = DataLoader(data, num_workers=2, shuffle=(args is None))\n"
        "val = DataLoader(data, num_workers=2)",
        [],
        f"num_workers=5, shuffle=(args is None),\n{ALIGNED}prefetch_factor=4,\n"
        f"{ALIGNED}persistent_workers=True)\n"
        "val = DataLoader(data, num_workers=2)",
    ),
    "missing": ("loader = DataLoader(list('äö€'))", [], "'), num_workers=5, prefetch_factor=4,"),
    "positional": ("loader = DataLoader(data, 1, False, None, None, 2)", [], "None, 5, prefetch"),
    "lines": (
        "loader = library.prepare(DataLoader(\n\tdata,\n\tnum_workers=0,  # (slow)\n))",
        [],
        "\tnum_workers=5,  # (slow)\n\tprefetch_factor=4,\n\tpersistent_workers=True,\n))",
    ),
    "flag": (
        "loader = DataLoader(data, num_workers=int(args.workers), persistent_workers=False)",
        ["-j", "5"],
        "persistent_workers=int(args.workers) > 0",
    ),
    "constant": ("N = 2\nloader = DataLoader(data, num_workers=N)", [], "N = 5"),
    "shared_constant": (
        "N = 2\nval, loader = DataLoader(data, num_workers=N), DataLoader(data, num_workers=N)",
        [],
        "N = 2\nval, loader = DataLoader(data, num_workers=N), DataLoader(data, num_workers=5,",
    ),
    "helper": (
        "def make(n=2):\n    return DataLoader(data, num_workers=n)\nval = make()\nloader = make()",
        [],
        "val = make()\nloader = make(n=5)",
    ),
    "subclass": (
        "class Own(DataLoader):\n"
        "    def __init__(self, *args, **kwargs):\n"
        "        super().__init__(*args, **kwargs)\n"
        "loader = Own(data, num_workers=args.workers)",
        ["-j", "5"],
        "prefetch_factor=4 if args.workers > 0 else None",
    ),
    "module": (
        "class Data:\n"
        "    def __init__(self, n):\n"
        "        self.workers = n\n"
        "    def train(self):\n"
        "        return DataLoader(data, num_workers=self.workers)\n"
        "module = Data(2)\nloader = module.train()",
        [],
        "Data(5)",
    ),
    "unpacked": (
        "def main(workers, lr, seed):\n    return DataLoader(data, num_workers=workers)\n"
        "loader = main(**vars(args))",
        ["-j", "5"],
        "persistent_workers=workers > 0",
    ),
    "no_default": (
        "parser.add_argument('--queue', type=int)\n"
        "parser.add_argument('--keep', action='store_true')\n"
        "args = parser.parse_args()\n"
        "loader = library.create(data, args.workers, args.queue, args.keep)",
        ["-j", "5", "--queue", "4", "--keep"],
        "args.queue, args.keep)",
    ),
    "through_library": (
        "loader = library.create(data, jobs=args.workers)",
        ["-j", "5"],
        "keep=args.workers > 0",
    ),
}
# None may be edited. Each has 2 workers, as the flag says, and yet the flag does not decide that.
NOT_THE_FLAG = {
    "assigned": "args.workers = min(args.workers, 2)\n"
    "loader = DataLoader(data, num_workers=args.workers)",
    "computed": "loader = DataLoader(data, num_workers=min(2, args.workers))",
    "config": "cfg = argparse.Namespace()\nvars(cfg).update(workers=2)\n"
    "loader = DataLoader(data, num_workers=cfg.workers)",
    "twice": "n = args.workers\nif os.sep:\n    n = 2\nloader = DataLoader(data, num_workers=n)",
    "updated": "options, more = {}, {'num_workers': 2}\noptions.update(more)\n"
    "loader = DataLoader(data, **options)",
    "secret": "loader = DataLoader(list('https://me:hunter2@example.com/a.tar'), num_workers=2)",
    "installed": "loader = library.fixed(data)",
}
# These read a value from the command as Hydra, jsonargparse and click do, without argparse.
TYPED = {"hydra": ["+data.jobs=3"], "dotted": ["--data.jobs", "3"], "capped": ["--jobs", "3"]}
READS = """\
import sys, types
cfg = types.SimpleNamespace(jobs=int(sys.argv[-1][-1]))
"""
OTHERS = {
    "hydra": f"{READS}loader = DataLoader(data, num_workers=cfg.jobs)",
    "dotted": f"{READS}def make(jobs):\n    return DataLoader(data, num_workers=jobs)\n"
    "loader = make(**vars(cfg))",
    "capped": f"{READS}cfg.jobs = min(3, cfg.jobs)\n"
    "loader = DataLoader(data, num_workers=cfg.jobs)",
    "not_run": "options = {}\nif not os.sep:\n    options.update(num_workers=args.workers)\n"
    "loader = DataLoader(data, **options)",
    "trainer": "import types\n"
    "loader = library.Trainer(types.SimpleNamespace(**vars(args))).loader()",
    "no_workers": "loader = DataLoader(data, num_workers=2, prefetch_factor=3, "
    "persistent_workers=True)",
}
BODIES = {**{name: each[0] for name, each in CHANGED.items()}, **NOT_THE_FLAG, **OTHERS}


def run_scripts(project, commands):
    words = json.dumps(list(commands.values()))
    done = project.run("shell", "*", "--", "python", "cell/patch_scripts.py", words)
    return dict(zip(commands, map(json.loads, done.stdout.splitlines()), strict=True))


@pytest.fixture(scope="module")
def tuned(new_project):
    """For each script: the advice, its new text, and its DataLoader's arguments after that."""
    project = new_project()
    project.matrix("axes: {torch: latest+pypi, pillow: pillow==13.0.0}\nsuites: []\n")
    shutil.copytree(ROOT / "harness", project.folder / "cell/harness")
    shutil.copy(ROOT / "tests/in_cell/patch_scripts.py", project.folder / "cell")
    project.write("site-packages/library.py", LIBRARY)
    for name, body in BODIES.items():
        project.write(f"{name}/train.py", f"{HEAD}{body}\niter(loader)\n")
    given = {name: [f"{name}/train.py", *TYPED.get(name, ())] for name in BODIES}
    before = run_scripts(project, given)
    written, commands = {}, {}
    for name, facts in before.items():
        assert "error" not in facts, facts
        folder, setting = project.folder / name, Setting(0) if name == "no_workers" else ADVICE
        with chdir(folder):
            loader = Reference(folder / "train.py", "loader")
            written[name] = write_patch(folder / "run", loader, facts, setting, None)
        if written[name].path:
            subprocess.run(["git", "apply", written[name].path], cwd=folder, check=True)
        commands[name] = [*given[name], *written[name].flags]
        commands[f"{name} -j 0"] = [f"{name}/train.py", "-j", "0"]
    after = run_scripts(project, commands)
    texts = {name: (project.folder / name / "train.py").read_text() for name in BODIES}
    return written, texts, after


@pytest.mark.parametrize("name", CHANGED)
def test_the_patch_and_the_flags_give_the_advised_loader(tuned, name):
    written, texts, after = tuned
    _, flags, text = CHANGED[name]
    assert written[name].flags == flags
    assert text in texts[name]
    assert after[name].get("values") == [5, 4, True]
    if flags:
        assert after[f"{name} -j 0"].get("values") == [0, None, False]


@pytest.mark.parametrize("name", NOT_THE_FLAG)
def test_a_value_with_no_certain_source_is_left_to_the_user(tuned, name):
    written, _, after = tuned
    assert not written[name].flags
    assert any(line.startswith("# Set num_workers=5") for line in written[name].lines)
    assert after[name]["values"][0] == 2


def test_a_loader_inside_a_library_gets_its_flag_and_no_edit(tuned):
    written, _, after = tuned
    assert (written["trainer"].path, written["trainer"].flags) == (None, ["-j", "5"])
    assert after["trainer"]["values"][0] == 5


def test_a_value_that_stands_in_the_command_gets_its_flag_from_any_parser(tuned):
    written, _, after = tuned
    assert [written[name].flags for name in TYPED] == [["++data.jobs=5"], ["--data.jobs", "5"], []]
    assert [after[name]["values"][0] for name in TYPED] == [5, 5, 3]


def test_a_flag_on_a_line_that_did_not_run_is_not_given(tuned):
    assert not tuned[0]["not_run"].flags


def test_no_workers_switches_off_what_needs_them(tuned):
    assert tuned[2]["no_workers"].get("values") == [0, None, False]
