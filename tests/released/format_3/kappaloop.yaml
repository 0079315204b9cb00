version: 1
models: [openai/judge]
judges: [plan_quality]
concurrency: 4
rpm: 6000
tpm: 2000000
timeout: 60
prices:
  openai/judge: {input: 0.5, output: 1.5}
kappa_bar: 0.5
false_pass_cost: 2
false_fail_cost: 1
slices: [region]
store: old.db
settings: {max_tokens: 1024, redact: ['SECRET-\d+']}
traces:
  fields: {group: metadata.task}
metrics: {write_tools: [save_*], allowed_calls: 20, time_limit: 60}
scorecard: {error_rate: 2, loop_rate: 1}
