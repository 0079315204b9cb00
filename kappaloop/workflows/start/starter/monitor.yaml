# What `kappaloop monitor` watches. Try it with: kappaloop monitor --dry-run
version: 1

# For each severity, the environment variables that hold Apprise URLs: Slack, PagerDuty, email, a webhook.
# Never write a URL here. With no route, an incident is only recorded, and shown on the dashboard.
# routes:
#   warning: [ALERT_URL]
#   critical: [ALERT_URL, PAGER_URL]

rules:
  - name: Logs arrive
    type: count
    min: 1
    window: 1d
    severity: critical
    description: No run was stored for a whole day.
    # runbook: https://wiki.example.com/agent

  - name: Tool errors rise
    type: drift
    metric: error_rate
    baseline: 14d

  - name: The agent loops
    type: threshold
    metric: loop_rate
    max: 0.2
    for: 2  # windows in a row
    # where: {agent_version: v2}

  # Once calibration/plan_quality.json exists, turn on both. The first asks the judge again about labelled traces,
  # so that the second does not blame the agent for a model that changed behind its name.
  # - name: The plan judge changes
  #   type: drift
  #   judge: plan_quality
  #   severity: critical
  #
  # - name: Plans get worse
  #   type: drift
  #   metric: judge.plan_quality

objectives:
  # Over 30 days, 90% of the runs have no tool error. The dashboard shows how much of the error budget is left.
  - name: Runs without a tool error
    indicator: error_rate
    target: 0
    share: 0.9
    window: 30d
