"""imgmatrix: compare image-loading stacks in proved, locked environments.

The Python API is `harness.multiscale` and `harness.fast_images`. Every other module is internal
and may change in any release: use the `imgmatrix` command and its JSON output instead.
"""

__version__ = "0.2.0"
