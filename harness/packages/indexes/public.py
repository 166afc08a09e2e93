"""The public libraries that imgmatrix itself supplies. No stranger can publish in their names."""

from packaging.requirements import Requirement

from harness.suites import SUITES, requirements_of

# What a file with PyTorch's index may count on finding there.
ON_TORCH_INDEX = (
    *("torch", "torchvision", "torchaudio", "filelock", "fsspec", "jinja2", "markupsafe"),
    *("mpmath", "networkx", "numpy", "pillow", "setuptools", "sympy", "typing-extensions"),
)
_OF_SUITES = (Requirement(text).name for text in requirements_of(SUITES))
# scikit-image has the built-in photographs, timm loads a `model`, and py-spy serves `--why`.
SUPPLIED = frozenset(
    (*ON_TORCH_INDEX, *_OF_SUITES, "pillow-simd", "scikit-image", "timm", "py-spy")
)
