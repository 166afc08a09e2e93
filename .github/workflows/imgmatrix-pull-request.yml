# Written by `imgmatrix ci github --pull-request`.
name: imgmatrix pull request

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: imgmatrix-pull-request-${{ github.ref }}
  cancel-in-progress: true

env:
  IMGMATRIX_INSTALL: "."
  MATRIX: "examples/pull-request/matrix.yaml"
  LOCK: "examples/pull-request/matrix.lock"

jobs:
  against:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          lfs: true
          submodules: recursive
          # This is the merge of the pull request, so its first parent is the base branch.
          fetch-depth: 2
      - name: Fetch the Git LFS files of the base branch
        env:
          TOKEN: ${{ github.token }}
        run: |
          BASE=$(git rev-parse "HEAD^1")
          if git grep --quiet filter=lfs "$BASE" -- '*.gitattributes'; then
            # The token can only read this repository, and no other step has it.
            git -c credential.helper="!echo username=x-access-token; echo \"password=\$TOKEN\"; :" \
              lfs fetch origin "$BASE" || echo "imgmatrix will say if it needs one of them."
          fi
          # imgmatrix fetches the base's submodules. The runner has no SSH key for them.
          git config url.https://github.com/.insteadOf git@github.com:
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install imgmatrix
        run: python -m pip install --quiet -- "$IMGMATRIX_INSTALL"
      - name: Keep downloads and compiled Pillows
        uses: actions/cache@v5
        with:
          path: |
            imgmatrix-ci/cache/*/files
            imgmatrix-ci/cache/*/pillow
          key: imgmatrix-pull-request-${{ hashFiles(env.MATRIX, env.LOCK) }}
      - name: Measure against the base branch
        run: |
          BASE="HEAD^1"
          mkdir -p imgmatrix-ci/report
          status=0
          IMGMATRIX_CACHE="${IMGMATRIX_CACHE:-$PWD/imgmatrix-ci/cache}" imgmatrix run -f "$MATRIX" \
            --against "$BASE" --fail-on slower,output,memory,error \
            -o imgmatrix-ci/run || status=$?
          if [ -f imgmatrix-ci/run/plan.json ]; then
            imgmatrix share imgmatrix-ci/run -o "imgmatrix-ci/report/run"
          fi
          if [ -f imgmatrix-ci/report/run/summary.json ]; then
            imgmatrix report imgmatrix-ci/report/run -o imgmatrix-ci/report/summary.md
            imgmatrix report imgmatrix-ci/report/run -o imgmatrix-ci/report/junit.xml
          else
            echo "imgmatrix ended with status $status and no verdict. The job's log has the cause." \
              > imgmatrix-ci/report/summary.md
          fi
          cat imgmatrix-ci/report/summary.md >> "${GITHUB_STEP_SUMMARY:-/dev/null}"
          exit "$status"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: imgmatrix-pull-request
          path: imgmatrix-ci/report
          overwrite: true
          retention-days: 14
