"""Turn a stored run into figures and decisions. Nothing here measures or prints.

`run.py` joins `timing/` and `outputs/` for one run. `advice/`, `document/` and `gate/` build on it.
"""
