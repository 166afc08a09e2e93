# Written by `imgmatrix ci github`. Write it again when the matrix grows.
name: imgmatrix

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read
  actions: read

concurrency: imgmatrix

env:
  IMGMATRIX_INSTALL: "."
  MATRIX: "examples/nightly/matrix.yaml"
  LOCK: "examples/nightly/matrix.lock"
  NOXFILE: "noxfile.py"

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          lfs: true
          submodules: recursive
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install imgmatrix
        run: python -m pip install --quiet -- "$IMGMATRIX_INSTALL"
      - name: Restore the lock and the history
        uses: actions/cache/restore@v5
        with:
          path: imgmatrix-ci/state
          key: imgmatrix-state-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: imgmatrix-state-
      - name: If the cache has expired, take them from the last night's artifact
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if [ -d imgmatrix-ci/state ]; then exit 0; fi
          for night in $(gh run list --workflow "$GITHUB_WORKFLOW" --event schedule \
            --status completed --limit 10 --json databaseId --jq '.[].databaseId'); do
            if gh run download "$night" --name imgmatrix-state --dir imgmatrix-ci/state; then break; fi
          done
      - name: Warn before GitHub stops the schedule
        if: ${{ !github.event.repository.private }}
        run: |
          if [ -z "$(git log -1 --since='50 days ago')" ]; then
            text="No commit for 50 days. After 60 without activity, GitHub stops this schedule."
            echo "::warning::$text"
            echo "$text" >> "$GITHUB_STEP_SUMMARY"
          fi
      - name: Find what has been released
        run: |
          mkdir -p imgmatrix-ci/plan
          if [ -f "$LOCK" ]; then cat "$LOCK"; fi > imgmatrix-ci/plan/committed.lock
          # Go on from the last night that passed, unless another lock has been committed since.
          if cmp -s imgmatrix-ci/plan/committed.lock imgmatrix-ci/state/committed.lock; then
            cp imgmatrix-ci/state/matrix.lock "$LOCK"
          fi
          imgmatrix lock -f "$MATRIX" --upgrade -o imgmatrix-ci/plan/next.lock
          if [ ! -f "$LOCK" ]; then cp imgmatrix-ci/plan/next.lock "$LOCK"; fi
          cp "$LOCK" imgmatrix-ci/plan/former.lock
      - uses: actions/upload-artifact@v6
        with:
          name: imgmatrix-plan
          path: imgmatrix-ci/plan
          overwrite: true

  measure:
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        shard: [1]
    env:
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          lfs: true
          submodules: recursive
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install imgmatrix
        run: python -m pip install --quiet -- "$IMGMATRIX_INSTALL"
      - uses: actions/download-artifact@v7
        with:
          name: imgmatrix-plan
          path: imgmatrix-ci/plan
      - name: Keep downloads and compiled Pillows
        uses: actions/cache@v5
        with:
          path: |
            imgmatrix-ci/cache/*/files
            imgmatrix-ci/cache/*/pillow
          key: imgmatrix-files-${{ matrix.shard }}-${{ hashFiles('imgmatrix-ci/plan/next.lock') }}
      - name: Measure
        run: |
          cp imgmatrix-ci/plan/former.lock "$LOCK"
          IMGMATRIX_CACHE="${IMGMATRIX_CACHE:-$PWD/imgmatrix-ci/cache}" nox -f "$NOXFILE" -s matrix -- \
            -f "$PWD/$MATRIX" --upgrade --to "$PWD/imgmatrix-ci/plan/next.lock" \
            --fail-on slower,output,memory,error --bisect \
            --shard "$SHARD/1" -o "$PWD/imgmatrix-ci/run" ||
            echo "This part did not pass. The merge gives the verdict."
          if [ -f imgmatrix-ci/run/plan.json ]; then
            imgmatrix share imgmatrix-ci/run -o "imgmatrix-ci/parts/$SHARD"
          fi
      - uses: actions/upload-artifact@v6
        with:
          name: imgmatrix-part-${{ matrix.shard }}
          path: imgmatrix-ci/parts
          overwrite: true
          retention-days: 3

  merge:
    needs: [plan, measure]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      NIGHT: ${{ github.run_id }}-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          lfs: true
          submodules: recursive
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install imgmatrix
        run: python -m pip install --quiet -- "$IMGMATRIX_INSTALL"
      - name: Restore the lock and the history
        uses: actions/cache/restore@v5
        with:
          path: imgmatrix-ci/state
          key: imgmatrix-state-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: imgmatrix-state-
      - name: If the cache has expired, take them from the last night's artifact
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if [ -d imgmatrix-ci/state ]; then exit 0; fi
          for night in $(gh run list --workflow "$GITHUB_WORKFLOW" --event schedule \
            --status completed --limit 10 --json databaseId --jq '.[].databaseId'); do
            if gh run download "$night" --name imgmatrix-state --dir imgmatrix-ci/state; then break; fi
          done
      - uses: actions/download-artifact@v7
        with:
          name: imgmatrix-plan
          path: imgmatrix-ci/plan
      - uses: actions/download-artifact@v7
        with:
          pattern: imgmatrix-part-*
          merge-multiple: true
          path: imgmatrix-ci/parts
      - name: Merge and judge
        run: |
          cp imgmatrix-ci/plan/former.lock "$LOCK"
          mkdir -p imgmatrix-ci/parts imgmatrix-ci/report
          status=0
          imgmatrix merge -f "$MATRIX" imgmatrix-ci/parts -o imgmatrix-ci/report/run \
            2> imgmatrix-ci/merge.log || status=$?
          cat imgmatrix-ci/merge.log
          if [ -f imgmatrix-ci/report/run/summary.json ]; then
            imgmatrix report imgmatrix-ci/report/run -o imgmatrix-ci/report/summary.md
            imgmatrix report imgmatrix-ci/report/run -o imgmatrix-ci/report/junit.xml
            if [ ! -d imgmatrix-ci/state/history ]; then
              printf '\n%s\n' "No earlier night was found, so the history begins anew from the committed lock." |
                tee -a imgmatrix-ci/report/summary.md
            fi
            mkdir -p "imgmatrix-ci/state/history/$NIGHT"
            cp imgmatrix-ci/report/run/summary.json "imgmatrix-ci/state/history/$NIGHT/"
            cp "$LOCK" imgmatrix-ci/state/matrix.lock
            cp imgmatrix-ci/plan/committed.lock imgmatrix-ci/state/
            imgmatrix history imgmatrix-ci/state/history -o imgmatrix-ci/report/history.html
          else
            sed 's/^/    /' imgmatrix-ci/merge.log > imgmatrix-ci/report/summary.md
          fi
          cat imgmatrix-ci/report/summary.md >> "${GITHUB_STEP_SUMMARY:-/dev/null}"
          exit "$status"
      - name: Keep the lock and the history
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v5
        with:
          path: imgmatrix-ci/state
          key: imgmatrix-state-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: imgmatrix-report
          path: |
            imgmatrix-ci/report
            imgmatrix-ci/state
          overwrite: true
          retention-days: 30
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: imgmatrix-state
          path: imgmatrix-ci/state
          overwrite: true
          retention-days: 90
