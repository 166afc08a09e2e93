# What this repository's own pull requests are judged by: its sampler and its tar reader.
axes:
  torch: 2.13.0
  pillow: pillow==13.0.0

suites: []
python_path: [../..]
scripts: [sampler_epoch.py, read_shard.py]
threshold: 15%
