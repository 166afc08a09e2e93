# What pinning glibc's malloc thresholds is worth. The page faults beside each time show why.
#
#   imgmatrix run -f examples/malloc/matrix.yaml --case 'transforms/*/500to224/t1'
#
# docs/figures.md has the figures.
axes:
  torch: [2.13.0]
  pillow: [pillow==13.0.0]
  env:
    # null unsets what every cell has otherwise, which leaves glibc to adjust them as it goes.
    glibc: {MALLOC_MMAP_THRESHOLD_: null, MALLOC_TRIM_THRESHOLD_: null}
    pinned: {}
baseline: {env: glibc}
