# Measures and judges yesterday's logs, checks monitor.yaml's rules, and publishes the dashboard.
#
# Set these under Settings > Secrets and variables > Actions:
#   Variable  KAPPALOOP_PIP_URL     where pip gets kappaloop, such as git+https://github.com/OWNER/kappaloop@TAG.
#                                   Variables show in logs, so put no token in it.
#   Variable  KAPPALOOP_LOGS        a day's logs, with the codes of `date`, such as s3://my-logs/agent/%Y/%m/%d/
#                                   or phoenix://PROJECT, mlflow://EXPERIMENT, langfuse:// or langsmith://PROJECT
#   Variable  KAPPALOOP_BUCKET      a private bucket, in which kappaloop/ keeps store.db and dashboard.html
#   Variable  KAPPALOOP_AWS_ROLE    the ARN of a role that this repository's default branch may assume through OIDC
#   Variable  KAPPALOOP_AWS_REGION  the buckets' region
#   Variable  KAPPALOOP_MAX_COST    optional: the dollars that a day's sweep may spend, by default 20.
#                                   The model needs a price.
#   Variable  KAPPALOOP_WRITE_BACK  optional: true puts each verdict on its trace in the platform
#   Secret    OPENAI_API_KEY        or the key of whichever provider your judges use
#   Secret    ALERT_URL, PAGER_URL  the Apprise URLs that monitor.yaml's routes name
#   Secrets   for a platform, its address and keys. The step "Measure the logs" lists their names.
#
# The check for judge drift needs the labelled traces. So first upload the store that the judges were calibrated on:
#   sqlite3 .kappaloop/store.db ".backup store.db" && aws s3 cp store.db s3://BUCKET/kappaloop/store.db
name: kappaloop daily

on:
  schedule:
    - cron: "17 4 * * *" # UTC. All of yesterday's logs must have arrived by then.
  workflow_dispatch:
    inputs:
      day:
        description: The day whose logs to load, such as 2026-01-31. A day that is loaded twice counts once.
        default: yesterday

permissions:
  contents: read

# Of two runs at once, one would overwrite the other's store. So a run waits, and GitHub keeps the newest that waits.
concurrency:
  group: kappaloop-store
  cancel-in-progress: false

defaults:
  run:
    shell: bash

jobs:
  daily:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: read
      id-token: write
    env:
      KAPPALOOP_BUCKET: ${{ vars.KAPPALOOP_BUCKET }}
      MAX_COST: ${{ vars.KAPPALOOP_MAX_COST || '20' }}
      WRITE_BACK: ${{ vars.KAPPALOOP_WRITE_BACK }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: Read the settings
        env:
          KAPPALOOP_PIP_URL: ${{ vars.KAPPALOOP_PIP_URL }}
          KAPPALOOP_LOGS: ${{ vars.KAPPALOOP_LOGS }}
          KAPPALOOP_AWS_ROLE: ${{ vars.KAPPALOOP_AWS_ROLE }}
          KAPPALOOP_AWS_REGION: ${{ vars.KAPPALOOP_AWS_REGION }}
          DAY: ${{ inputs.day || 'yesterday' }}
        run: |
          for name in KAPPALOOP_{PIP_URL,LOGS,BUCKET,AWS_ROLE,AWS_REGION}; do
            if [ -z "${!name}" ]; then
              echo "::error::Set the repository variable $name. The top of kappaloop-daily.yml describes it."
              exit 1
            fi
          done
          day=$(date --utc --date "$DAY" +%F)
          logs=$KAPPALOOP_LOGS
          if [[ $logs =~ ^(phoenix|mlflow|langfuse|langsmith):// ]]; then
            extra=${BASH_REMATCH[1]}
            # The day before is read again, for the traces that were still running at the last pull.
            if [[ $logs != *[?\&]since=* && $logs != *[?\&]until=* ]]; then
              if [[ $logs == *\?* ]]; then logs+="&"; else logs+="?"; fi
              logs+="since=$(date --utc --date "$day -1 day" +%F)&until=$(date --utc --date "$day +1 day" +%F)"
            fi
          else
            extra=s3
            logs=$(date --utc --date "$day" "+$logs")
          fi
          printf 'LOGS=%s\nEXTRA=%s\n' "$logs" "$extra" >>"$GITHUB_ENV"

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install kappaloop
        env:
          KAPPALOOP_PIP_URL: ${{ vars.KAPPALOOP_PIP_URL }}
        run: pip install "kappaloop[$EXTRA] @ $KAPPALOOP_PIP_URL"

      # The credentials last an hour. The time limits below leave room to save the store within it.
      # To raise them, also raise role-duration-seconds here, and the role's own limit.
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.KAPPALOOP_AWS_ROLE }}
          aws-region: ${{ vars.KAPPALOOP_AWS_REGION }}

      # Only NoSuchKey means a first run. After any other failure, an empty store would replace the whole history.
      - name: Fetch the store
        id: store
        timeout-minutes: 5
        run: |
          mkdir -p .kappaloop
          if said=$(aws s3api get-object --bucket "$KAPPALOOP_BUCKET" --key kappaloop/store.db .kappaloop/store.db 2>&1); then
            echo "Fetched the store."
          elif [[ $said == *"(NoSuchKey)"* ]]; then
            echo "::warning::There is no store yet, so this run starts one. It has no labels to check a judge with."
          else
            echo "$said"
            echo "::error::The store could not be fetched, so nothing was run and nothing was changed."
            exit 1
          fi

      # From here on, a step that fails makes the job fail in the end, and the later steps still run.
      # kappaloop prints text from traces. Each script's first line keeps the runner from taking any for a command.
      - name: Measure the logs
        timeout-minutes: 10
        env: &secrets # The next two steps get them too. Add any other provider's key here.
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          ALERT_URL: ${{ secrets.ALERT_URL }}
          PAGER_URL: ${{ secrets.PAGER_URL }}
          PHOENIX_COLLECTOR_ENDPOINT: ${{ secrets.PHOENIX_COLLECTOR_ENDPOINT }}
          PHOENIX_API_KEY: ${{ secrets.PHOENIX_API_KEY }}
          MLFLOW_TRACKING_URI: ${{ secrets.MLFLOW_TRACKING_URI }}
          MLFLOW_TRACKING_TOKEN: ${{ secrets.MLFLOW_TRACKING_TOKEN }}
          MLFLOW_TRACKING_USERNAME: ${{ secrets.MLFLOW_TRACKING_USERNAME }}
          MLFLOW_TRACKING_PASSWORD: ${{ secrets.MLFLOW_TRACKING_PASSWORD }}
          LANGFUSE_BASE_URL: ${{ secrets.LANGFUSE_BASE_URL }}
          LANGFUSE_PUBLIC_KEY: ${{ secrets.LANGFUSE_PUBLIC_KEY }}
          LANGFUSE_SECRET_KEY: ${{ secrets.LANGFUSE_SECRET_KEY }}
          LANGSMITH_ENDPOINT: ${{ secrets.LANGSMITH_ENDPOINT }}
          LANGSMITH_API_KEY: ${{ secrets.LANGSMITH_API_KEY }}
          LANGSMITH_WORKSPACE_ID: ${{ secrets.LANGSMITH_WORKSPACE_ID }}
        run: |
          mark=$(openssl rand -hex 16); echo "::stop-commands::$mark"; trap 'echo "::$mark::"' EXIT; exec 2>&1
          kappaloop metrics "$LOGS"

      - name: Judge the logs
        if: ${{ !cancelled() && steps.store.outcome == 'success' && hashFiles('calibration/*.json') != '' }}
        timeout-minutes: 30
        env: *secrets
        run: |
          mark=$(openssl rand -hex 16); echo "::stop-commands::$mark"; trap 'echo "::$mark::"' EXIT; exec 2>&1
          if [ "$WRITE_BACK" = true ]; then set -- --write-back; fi
          kappaloop sweep "$LOGS" --calibration calibration/ --max-cost "$MAX_COST" "$@"

      - name: Check the rules
        if: ${{ !cancelled() && steps.store.outcome == 'success' }}
        timeout-minutes: 10
        env: *secrets
        run: |
          mark=$(openssl rand -hex 16); echo "::stop-commands::$mark"; trap 'echo "::$mark::"' EXIT; exec 2>&1
          kappaloop monitor

      # A step that was cut off leaves its last writes in a side file. The backup has them, and a plain copy would not.
      - name: Save the store
        if: ${{ always() && steps.store.outcome == 'success' && hashFiles('.kappaloop/store.db') != '' }}
        run: |
          sqlite3 -cmd ".timeout 60000" .kappaloop/store.db ".backup .kappaloop/copy.db"
          aws s3 cp --only-show-errors .kappaloop/copy.db "s3://$KAPPALOOP_BUCKET/kappaloop/store.db"

      - name: Publish the dashboard
        if: ${{ !cancelled() && steps.store.outcome == 'success' }}
        run: |
          mark=$(openssl rand -hex 16); echo "::stop-commands::$mark"; trap 'echo "::$mark::"' EXIT; exec 2>&1
          kappaloop dashboard --out dashboard.html
          aws s3 cp --only-show-errors dashboard.html "s3://$KAPPALOOP_BUCKET/kappaloop/dashboard.html"

      # Anyone can download the artifacts of a public repository.
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() && github.event.repository.private && hashFiles('dashboard.html') != '' }}
        with:
          name: kappaloop-dashboard
          path: dashboard.html
          retention-days: 14
