"""Run, time and profile the user's own loader. Its workload is suites/loader.py."""
