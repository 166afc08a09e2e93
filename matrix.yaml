# Each combination of the axes is a cell: one environment that is built, proved and measured.
# `imgmatrix list` shows the cells, and `imgmatrix run` (or `nox`) compares them.
axes:
  python: [3.11]
  # PyPI's newest torch, with its torchvision and NumPy. A plain version, such as 2.13.0, is
  # conda-forge's CPU build, and `none` gives a cell without torch.
  torch: [latest+pypi]
  # Versions may float, and the lock holds them: pillow==latest, pillow>=11, pillow==last:3.
  pillow: [pillow==13.0.0, pillow-simd==12.1.1.post0]
  # Pillow is compiled against this library. `bundled` is Pillow's own wheel.
  jpeg: [libjpeg-turbo==3.2.0, ijg==9e]
  # It applies to pillow-simd alone.
  simd: [avx2, sse4]
  # Named sets of environment variables, such as  nosimd: {JSIMD_FORCENONE: 1}
  env: {default: {}}

# More cells. An axis that is left out has its first value above.
# {image: NAME} adds a Docker image of your own, as it is.
include:
  - {pillow: pillow==13.0.0, jpeg: bundled}
  - {pillow: pillow==13.0.0, jpeg: ijg==10e}
  - {pillow: pillow-simd==12.1.1.post0, jpeg: ijg==10e}
  - {pillow: pillow-simd==12.1.1.post0, jpeg: libjpeg-turbo==2.1.4}

# Drops each combination that matches all keys of an entry, such as  {jpeg: ijg, simd: sse4}
exclude: []

# The one cell that the others are compared with.
baseline: {jpeg: bundled}

# More PyPI requirements, for every cell.
packages: []

# Your own images: a folder, tar shards such as "train-{000..019}.tar", or a list of these.
# Left empty, the suites read five built-in photographs.
data: null

# Each suite with its options, such as  transforms: {sizes: [500to224], threads: [1]}
# A plain list of names works too.
suites:
  transforms: {}
  multiscale: {}
  shards: {}
  # Add a number of workers, as in [0, 4], to time the recipes inside a DataLoader too.
  recipes: {workers: [0]}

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
