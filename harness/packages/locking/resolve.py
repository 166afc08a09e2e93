"""From a part to its files: what each part holds, and the look-ups that pin it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from packaging.version import Version

from harness.errors import ImpossibleError, NoSuchVersionError
from harness.matrix.axes import FROM_PYPI, NONE, split
from harness.matrix.floating import behind, is_floating
from harness.matrix.sources import location
from harness.packages.cache import Cache
from harness.packages.files import PYPI, File, find_version
from harness.packages.indexes.choice import candidates, newest_usable
from harness.packages.indexes.conda import Conda
from harness.packages.indexes.pypi import PyPI
from harness.packages.indexes.settings import CHANNEL
from harness.packages.locking import checkouts, requirements
from harness.packages.locking.parts import Part

CONDA_NAMES = {"ijg": "jpeg", "libjpeg-turbo": "libjpeg-turbo", "torch": "pytorch"}

# Wheels expect these three libraries from the system, and a cell has no other system.
_STACK = ("numpy", "libzlib", "libstdcxx-ng", "libgcc-ng")
_TOOLCHAIN = (
    *("gcc_impl_linux-64 13.*", "binutils_impl_linux-64", "sysroot_linux-64 2.17.*"),
    *("ccache", "patchelf", "zlib", "setuptools <81", "wheel", "pybind11"),
)
_PHOTOGRAPHS = ("scikit-image", "0.26.0", "3.11")
_HOST_PILLOW = ("pillow", "13.0.0")


class MissingValueError(NoSuchVersionError):
    """A missing version, with the key and value of the matrix that asked for it."""

    def __init__(self, error: NoSuchVersionError, key: str, value: str) -> None:
        super().__init__(error.cause, error.next_step)
        self.key = key
        self.value = value


@contextmanager
def _asked_by(key: str, value: str) -> Iterator[None]:
    try:
        yield
    except NoSuchVersionError as error:
        raise MissingValueError(error, key, value) from None


class Resolver:
    def __init__(self, cache: Cache, pre: bool = False) -> None:
        """With `pre`, floating versions take pre-releases too."""
        self._cache = cache
        self.pypi = PyPI(pre)
        self.conda = Conda(cache)
        # Stacks and extra packages keep to these files, wherever the solver allows it.
        self.preferred: Sequence[File] = ()

    def resolve(
        self, part: Part, stack: Sequence[File] = (), held: Sequence[File] = ()
    ) -> list[File]:
        """`stack` is what a part of extra packages is laid over. `held` replaces `preferred`."""
        held = held or self.preferred
        match part.kind:
            case "base":
                return self.conda.solve(
                    ["sysroot_linux-64 2.34.*", "bash", "coreutils"], glibc_minor=34
                )
            case "corpus":
                return self._corpus()
            case "stack":
                return self._stack(part, held)
            case "toolchain":
                return self.conda.solve([*self._python(part.python), *_TOOLCHAIN])
            case "jpeg":
                return [self._jpeg(part.requirements[0])]
            case "sdist" if place := location(part.requirements[0]):
                with _asked_by("pillow", part.requirements[0]):
                    return [checkouts.pin_ref(split(part.requirements[0])[0], place, self._cache)]
            case "wheel" | "sdist":
                choose = self.pypi.wheel if part.kind == "wheel" else self.pypi.sdist
                with _asked_by("pillow", part.requirements[0]):
                    return [choose(*split(part.requirements[0]), part.python)]
        for text in part.requirements:
            with _asked_by("packages", text):
                requirements.check_exists(self.pypi, text)
        versions = {file.name: file.version for file in stack}
        preferred = [file for file in held if file.source == PYPI]
        return requirements.solve(
            self.pypi, self._cache, part.requirements, part.python, versions, preferred
        )

    def choose_python(self, version: str, parts: Sequence[Part]) -> str:
        """The newest Python for which all the parts exist, or else most of them."""
        with _asked_by("python", version):
            minors = candidates("Python", version, self.conda.pythons(), pre=False)
        lacking = []
        for minor in minors:
            lacking.append(sum(not self._exists(replace(part, python=minor)) for part in parts))
            if not lacking[-1]:
                break
        chosen = minors[lacking.index(min(lacking)) :][behind(version) :]
        if not chosen:
            raise ImpossibleError(f"Python {version} would be older than {minors[-1]}")
        return chosen[0]

    def _exists(self, part: Part) -> bool:
        with suppress(ImpossibleError):
            return bool(self.resolve(part))
        return False

    def _corpus(self) -> list[File]:
        """The photographs, and the Pillow that encodes them for each Python a host may have."""
        files = [self.pypi.wheel(*_PHOTOGRAPHS)]
        for minor in range(11, 20):
            with suppress(ImpossibleError):
                files.append(self.pypi.wheel(*_HOST_PILLOW, f"3.{minor}"))
        return list(dict.fromkeys(files))

    def _python(self, python: str) -> list[str]:
        minor = ".".join(python.split(".")[:2])
        known = self.conda.versions("python")
        if python == minor:
            known = [".".join(version.split(".")[:2]) for version in known]
        with _asked_by("python", python):
            find_version("Python", python, known, CHANNEL)
        # The ABI keeps PyPy and the free-threaded builds out.
        return [f"python {python}.*", f"python_abi {minor}.* *_cp{minor.replace('.', '')}"]

    def _stack(self, part: Part, held: Sequence[File]) -> list[File]:
        specs = [*self._python(part.python), *_STACK]
        if part.torch == NONE:
            return self.conda.solve(specs)
        if part.torch.endswith(FROM_PYPI):
            return self._stack_of_wheels(part, held)

        def solve(torch: str) -> list[File]:
            vision = (
                f"=={part.torchvision}" if part.torchvision else f"{torchvision_series(torch)}.*"
            )
            pair = [f"pytorch =={torch} cpu*", f"torchvision {vision} *cpu*"]
            if Version(torch) < Version("2.4"):
                # These builds import pkg_resources, and the `packaging` in it, and do not say so.
                pair.append("setuptools <70")
            return self.conda.solve([*specs, *pair], without="pillow", preferred=held)

        with _asked_by("torch", part.torch):
            found = newest_usable(part.torch, self._releases("torch", part.torch), solve)
        if found is None:
            raise ImpossibleError(
                f"{CHANNEL} has no CPU build of torch {part.torch} with its torchvision "
                f"for Python {part.python}"
            )
        return found

    def _stack_of_wheels(self, part: Part, held: Sequence[File]) -> list[File]:
        """conda-forge's Python, and over it what `pip install torch torchvision` would give."""
        specs = [*self._python(part.python), *(name for name in _STACK if name != "numpy")]
        below = self.conda.solve(specs, preferred=held)
        python = next(file.version for file in below if file.name == "python")
        version, preferred = (
            part.torch.removesuffix(FROM_PYPI),
            [f for f in held if f.source == PYPI],
        )

        def solve(torch: str) -> list[File]:
            self.pypi.wheel("torch", torch, part.python)
            wanted = [f"torch=={torch}", f"torchvision=={torchvision_series(torch)}.*"]
            # NumPy 2 needs torch 2.3, which older wheels do not say.
            wanted.append("numpy<2" if Version(torch) < Version("2.3") else "numpy")
            wheels = requirements.solve_stack(self.pypi, self._cache, wanted, python, preferred)
            return [replace(file, name=CONDA_NAMES.get(file.name, file.name)) for file in wheels]

        with _asked_by("torch", part.torch):
            if not is_floating(version):
                known = self.pypi.versions("torch", yanked=True)
                return below + solve(find_version("torch", version, known, "PyPI"))
            releases = candidates("torch", version, self.pypi.versions("torch"), self.pypi.pre)
        if wheels := newest_usable(version, releases, solve):
            return below + wheels
        raise ImpossibleError(
            f"PyPI has no torch {version} with its torchvision for Python {python}"
        )

    def _jpeg(self, value: str) -> File:
        name, version = split(value)
        single = partial(self.conda.single, CONDA_NAMES[name])
        with _asked_by("jpeg", value):
            found = newest_usable(version, self._releases(name, version), single)
        if found is None:
            raise ImpossibleError(f"{CHANNEL} has too few releases of {name} for {version}")
        return found

    def _releases(self, name: str, version: str) -> list[str]:
        """What a version stands for on conda-forge, the newest first."""
        known = self.conda.versions(CONDA_NAMES[name])
        if is_floating(version):
            return candidates(name, version, known, self.pypi.pre)
        try:
            return [find_version(name, version, known, CHANNEL)]
        except NoSuchVersionError as error:
            hint = f" If PyPI has it, write {version}{FROM_PYPI}." * (name == "torch")
            raise NoSuchVersionError(error.cause, error.next_step + hint) from None


def torchvision_series(torch: str) -> str:
    """Some old builds of torchvision accept any torch, so the solver cannot pair them."""
    version = Version(torch)
    return f"0.{version.minor + (1 if version.major == 1 else 15)}"
