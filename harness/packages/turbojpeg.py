"""Pin the libturbojpeg that fast_images uses, in cells and in `export --fast-images`.

It belongs to this release of imgmatrix, as fast_images.py does, so no lock has to hold it.
"""

from harness.packages.files import File

LIBRARY_NAME = "libturbojpeg.so.0"
# conda-forge's package, by the machine that it is for. The library needs nothing but glibc.
TURBOJPEG = {
    "x86_64": File(
        "conda-forge/linux-64",
        "libjpeg-turbo",
        "3.2.0",
        "libjpeg-turbo-3.2.0-hb03c661_1.conda",
        "bba8538e6538ed58a8479b332337b96986561f975d06cfa2039a016c2d246ee4",
        650434,
    ),
    "aarch64": File(
        "conda-forge/linux-aarch64",
        "libjpeg-turbo",
        "3.2.0",
        "libjpeg-turbo-3.2.0-he30d5cf_1.conda",
        "c5626ea672be2e59784f9be20dc8ceb7961b8ab0053651ded2dffec64e4b8245",
        716519,
    ),
}
