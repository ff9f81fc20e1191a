# A live study with no server. Save it as .github/workflows/study.yml; docs/publishing.md explains it.
name: study

on:
  schedule:
    # Three tries at each round, since any may start late or be dropped. A round that is in is left alone.
    - cron: "17 1,4,7 * * *"
  workflow_dispatch:

concurrency: study

permissions:
  contents: write
  pages: write
  id-token: write

env:
  STUDY: summer
  DATASET: sales
  FEED_URL: https://example.com/sales.csv # if it holds a key, take it from a secret
  LEDGER_HOME: home
  LEDGER_ANCHOR: later
  GIT_AUTHOR_NAME: ledger
  GIT_COMMITTER_NAME: ledger
  EMAIL: ledger@example.com

jobs:
  round:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    environment: github-pages
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          ref: site
          path: site
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: pip install -r requirements.txt

      - name: Restore
        env:
          KEYS: ${{ secrets.LEDGER_KEYS }}
        run: |
          mkdir -m 700 "$LEDGER_HOME"
          echo "$KEYS" | base64 -d | tar -xz -C "$LEDGER_HOME"
          ledger restore site || test $? = 4

      - name: Feed
        id: feed
        continue-on-error: true
        run: ledger feed --once --dataset "$DATASET" --url "$FEED_URL"

      - name: Forecast with the champion
        id: champion
        continue-on-error: true
        run: ledger run --once --study "$STUDY" --model incumbent --time-limit 900 incumbent.py:predict
      - name: Forecast with the candidate
        id: candidate
        continue-on-error: true
        run: ledger run --once --study "$STUDY" --model challenger --time-limit 900 challenger.py:predict

      # If this fails, the job ends before any witness has seen the new entries.
      - name: Store
        run: |
          ledger site site --no-pages
          git -C site add --all
          git -C site diff --cached --quiet || git -C site commit --quiet --message "Add entries"
          git -C site push

      - name: Cosign
        id: cosign
        continue-on-error: true
        run: ledger anchor

      - name: Publish
        run: |
          ledger site site
          git -C site add --all
          git -C site diff --cached --quiet || git -C site commit --quiet --message "Add cosignatures and pages"
          git -C site push
      - uses: actions/upload-pages-artifact@v3
        with:
          path: site
      - uses: actions/deploy-pages@v4

      - name: Fail if a step did
        if: contains(steps.*.outcome, 'failure')
        run: exit 1
