# The checks of `nox -s lint`, before each commit. They use the tools of the active environment:
#   pip install --editable . --group lint pre-commit
#   pre-commit install
repos:
  - repo: local
    hooks:
      - id: ruff
        name: ruff
        entry: ruff check --fix --force-exclude
        language: system
        types: [python]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types: [python]
        require_serial: true
      # A change in one file can break another, so these two check the whole project.
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: \.py$|^pyproject\.toml$
        pass_filenames: false
      - id: import-linter
        name: import-linter
        entry: lint-imports
        language: system
        files: ^harness/.*\.py$|^pyproject\.toml$
        pass_filenames: false
