# Each combination of the axes is a cell: one environment that is built, proved and measured.
# `imgmatrix list` shows the cells, and `imgmatrix run` (or `nox`) compares them.
axes:
  python: [3.11]
  # torchvision and NumPy follow torch. `none` gives a cell without torch.
  torch: [2.1.2, 2.13.0]
  # Versions may float, and the lock holds them: pillow==latest, pillow>=11, pillow==last:3.
  pillow: [pillow==12.1.1, pillow-simd==12.1.1.post0]
  # Pillow is compiled against this library. Also: ijg==9e, or bundled for Pillow's own wheel.
  jpeg: [libjpeg-turbo==2.1.4, libjpeg-turbo==3.2.0]
  # Or sse4. It applies to pillow-simd alone.
  simd: [avx2]
  # Named sets of environment variables, such as  nosimd: {JSIMD_FORCENONE: 1}
  env: {default: {}}

# More cells. An axis that is left out has its first value above.
# {image: NAME} adds a Docker image of your own, as it is.
include:
  - {torch: 2.13.0, pillow: pillow==13.0.0, jpeg: bundled}
  - {torch: 2.13.0, pillow: pillow==12.1.1, jpeg: ijg==9e}

# Drops each combination that matches all keys of an entry, such as  {torch: 2.1.2, pillow: pillow}
exclude: []

# The one cell that the others are compared with.
baseline: {pillow: pillow==13.0.0}

# More PyPI requirements, for every cell.
packages: []

# Your own images: a folder, tar shards such as "train-{000..019}.tar", or a list of these.
# Left empty, the suites read five built-in photographs.
data: null

# Or a mapping of suite to options, such as  transforms: {sizes: [500to224], threads: [1]}
suites: [transforms, multiscale, shards]

# Your own Python files. A top-level run() is timed, and what it returns is compared.
scripts: []

# A smaller change in time counts as the same.
threshold: 5%

# So does a difference of this many 0-255 levels in a pixel.
tolerance: 2

# Known changes that pass `run --fail-on`, such as  {cell: '*13.0*', case: shards, reason: known}
accept: []

# A Docker image of your own to build the cells on, in place of a bare glibc.
base_image: null
