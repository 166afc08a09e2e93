"""Tell which of torch's dependencies only a GPU needs. They are locked, but cells do without."""

import re

from harness.packages.files import PYPI, File

# The CUDA runtime stays: it is small, and `import torch` registers its kernels with it.
_GPU_ONLY = re.compile(r"nvidia-(?!cuda-runtime)(cu|nccl|nvjitlink|nvshmem|nvtx|nvvm).*|triton")


def is_gpu_only(file: File) -> bool:
    return file.source == PYPI and bool(_GPU_ONLY.fullmatch(file.name))
