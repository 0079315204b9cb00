# Fails a pull request unless each judge in calibration/ finds its runs no worse than the main branch's.
#
# That is the judges' own view. On public data, judges that had earned `compare` passed a real drop in under 1% of
# cases on agent runs, but in 16% to 40% on summaries whose faults they could hardly see. For a release, add
# --require-confirmed: the check then prints how to have people confirm the new version on 40 runs.
#
# Set these under Settings > Secrets and variables > Actions:
#   Variable  KAPPALOOP_PIP_URL  where pip gets kappaloop, such as git+https://github.com/OWNER/kappaloop@TAG.
#                                Variables show in logs, so put no token in it.
#   Secret    OPENAI_API_KEY     or the key of whichever provider your judges use
# Then fill in the step "Run the agent", and commit the main branch's runs of the same tasks as baseline.jsonl.
name: kappaloop gate

on: pull_request

permissions:
  contents: read

concurrency:
  group: kappaloop-gate-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install kappaloop
        env:
          KAPPALOOP_PIP_URL: ${{ vars.KAPPALOOP_PIP_URL }}
        run: |
          if [ -z "$KAPPALOOP_PIP_URL" ]; then
            echo "::error::Set the repository variable KAPPALOOP_PIP_URL to the URL from which pip installs kappaloop."
            exit 1
          fi
          pip install "kappaloop @ $KAPPALOOP_PIP_URL"

      - name: Run the agent
        run: |
          # Run this branch's agent on your tasks here, and write its traces to runs.jsonl. For example:
          # python evals/run.py --out runs.jsonl
          if [ ! -s runs.jsonl ]; then
            echo "::error::There are no traces in runs.jsonl. Fill in the step 'Run the agent' of kappaloop-gate.yml."
            exit 1
          fi

      # Inconclusive means that the runs cannot rule out a drop of 0.05. To let such a change through, write `pass`.
      # For a fixed bar as well, add --min-pass-rate 0.8.
      # kappaloop prints text from traces. The script's first line keeps the runner from taking any for a command.
      - name: Check the runs
        env: # Add any other provider's key here.
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
        run: |
          mark=$(openssl rand -hex 16); echo "::stop-commands::$mark"; trap 'echo "::$mark::"' EXIT; exec 2>&1
          kappaloop check runs.jsonl --calibration calibration/ --baseline-file baseline.jsonl --on-inconclusive fail \
            --junit kappaloop-gate.xml --summary kappaloop-gate.md

      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('kappaloop-gate.md') != '' }}
        run: cat kappaloop-gate.md >>"$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && hashFiles('kappaloop-gate.xml') != '' }}
        with:
          name: kappaloop-gate
          path: kappaloop-gate.xml
