"""The cases of the recipes suite, their texts, and the packages that they bring."""

import ast
from types import SimpleNamespace

import pytest

from harness.errors import ImpossibleError
from harness.packages.files import PYPI, File
from harness.packages.lock.parts import Part, PartKind
from harness.packages.solve.optional import fitting_files, required_only
from harness.packages.solve.solver import Solver
from harness.probe.catalog.decoders import DECODERS
from harness.probe.catalog.recipes import FOLDER, RECIPES
from harness.suites import Data, Tier, make_cases, parse_case_id, requirements_of

BACKENDS = ("pil", "fast-images", "torchvision", "torchcodec", "opencv", "simplejpeg")
EVERY = [recipe for own in RECIPES.values() for recipe in own.values()]


def usual(data=None, **options):
    cases = make_cases({"recipes": options}, (), data, 2)
    return {case.id: case for case in cases if case.tier <= Tier.DEFAULT}


@pytest.mark.parametrize(
    ("task", "place"), [("train", "500x375/t1"), ("eval", "500x375/t1"), ("train", "500x375/w2")]
)
def test_the_default_run_has_each_backend_after_the_reference(task, place):
    family = [name for name, case in usual().items() if case.family == f"recipes/{task}/{place}"]
    assert family[0] == f"recipes/{task}/pil/{place}"
    assert {f"recipes/{task}/{backend}/{place}" for backend in BACKENDS} <= set(family)


def test_what_the_options_name_runs_and_nothing_else():
    families = {case.family for case in usual(workers=(3,), sources=("2560x1600",)).values()}
    assert families == {"recipes/train/2560x1600/w3", "recipes/eval/2560x1600/w3"}


def test_with_data_the_reduced_scales_compete_too():
    cases = usual(Data(("photos",)))
    assert {case.images for case in cases.values()} == {"images"}
    for backend in ("pil-draft", "opencv-reduced", "simplejpeg-reduced"):
        assert f"recipes/train/{backend}/data/t1" in cases


def test_an_id_names_its_recipe():
    traits = parse_case_id("recipes/eval/opencv/500x375/w4")
    assert (traits.variant, traits.threads) == ("opencv", 4)
    assert traits.pipeline is RECIPES["eval"]["opencv"]


def test_of_recipes_that_tie_the_first_needs_no_package_and_is_short():
    assert list(RECIPES["eval"])[:8] == [
        *("pil", "fast-images", "torchvision", "pil-tuned", "pil-draft", "torchvision-tuned"),
        *("torchcodec", "simplejpeg"),
    ]


def further_imports(tree):
    imported = {n.module for n in tree.body if isinstance(n, ast.ImportFrom)}
    imported |= {a.name for n in tree.body if isinstance(n, ast.Import) for a in n.names}
    always_there = {"PIL", "fast_images", "numpy", "pathlib", "torch", "torchvision"}
    return {name.partition(".")[0] for name in imported} - always_there


def test_each_recipe_has_a_file_and_each_file_a_recipe():
    assert {recipe.path for recipe in EVERY} == set(FOLDER.glob("*/*.py"))


@pytest.mark.parametrize("task", RECIPES)
def test_fast_images_adds_two_lines_to_the_reference(task):
    ours, reference = (RECIPES[task][name].code.splitlines() for name in ("fast-images", "pil"))
    assert [line for line in ours if "fast_images" not in line] == reference


@pytest.mark.parametrize("recipe", EVERY, ids=lambda recipe: recipe.description)
def test_a_text_fits_a_terminal_and_declares_what_it_imports(recipe):
    tree = ast.parse(recipe.code, feature_version=(3, 8))
    assert further_imports(tree) == set(recipe.modules)
    assert tree.body[-1].name == "load"
    assert max(map(len, recipe.code.splitlines())) <= 80


def file(name, version="1", source=PYPI):
    return File(source, name, version, f"{name}.whl", "0" * 64, 1)


@pytest.fixture
def added(monkeypatch):
    """Give the names that are added to some installed files, where simplejpeg has no wheel."""

    def solve(self, environment, python, preferred):
        (name,) = environment.asked(python)
        if name == "simplejpeg":
            raise ImpossibleError("no wheel")
        assert environment.limits == ("numpy==1.26.4",)
        return {name: "1", "numpy": "1.26.4"}

    monkeypatch.setattr(Solver, "solve", solve)
    pypi = SimpleNamespace(own=None, wheel=lambda name, version, python: file(name))
    solver = Solver(pypi, None)
    part = Part(PartKind.PACKAGES, "3.11", requirements=requirements_of(["recipes"]))
    stack = [file("python", "3.11.9"), file("numpy", "1.26.4")]
    return lambda *more: [f.name for f in fitting_files(solver, part, [*stack, *more], ())]


def test_a_package_that_does_not_fit_is_left_out(added):
    assert added(file("pytorch", "2.16.0")) == ["opencv-python-headless", "torchcodec"]


@pytest.mark.parametrize("torch", [("2.10.0", PYPI), ("2.13.0", "conda-forge/linux-64")])
def test_torchcodec_needs_a_new_torch_from_pypi(added, torch):
    assert "torchcodec" not in added(file("pytorch", *torch))


def test_the_users_own_opencv_is_not_overwritten(added):
    assert added(file("opencv-contrib-python")) == []


def test_the_key_of_a_part_tells_optional_packages_from_the_users_own():
    optional = DECODERS["simplejpeg"].package.requirement
    part = Part(PartKind.PACKAGES, "3.11", "none", ("simplejpeg==1.7.2", optional))
    assert Part.parse(str(part)) == part
    assert required_only(part).requirements == ("simplejpeg==1.7.2",)
