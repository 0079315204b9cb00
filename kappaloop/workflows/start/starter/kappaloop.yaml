# A flag beats the key of the same name. Keys for models come from the environment, never from this file.
version: 1

# LiteLLM names such as provider/name, or local/<Hugging Face id>.
models: []

# A model that quotes the plans that an agent states in ordinary words, which no rule finds.
# plan_finder: provider/name

judges:
  - plan_quality
  - plan_adherence
  - reasoning_coherence
  - argument_correctness
  # - answer_honesty  # an example of your own, in judges/ and prompts/

# api_base: http://localhost:8000/v1
# Or an address, a key's variable, an API version and headers for each model.
# connections:
#   azure/my-deployment: {api_base: "https://my-resource.openai.azure.com", api_key_env: MY_KEY}

concurrency: 8
# Your limits per minute, for each model.
# rpm: 500
# tpm: 200000

# Dollars per million tokens, where LiteLLM's list has no price or not yours.
# prices:
#   openai/my-model: {input: 0.5, output: 1.5}

# A judge is trusted once the whole interval of its kappa reaches this.
kappa_bar: 0.6

# The threshold has the best kappa, unless you bound false passes or give both prices.
# max_false_pass: 0.1
# false_pass_cost: 5
# false_fail_cost: 1

# Where your logs keep what kappaloop calls by other names. Check the result with `kappaloop traces`.
# traces:
#   fields:
#     group: task_id
#     success: outcome.passed
#   reference_file: references.jsonl

# What `kappaloop metrics` cannot tell from the logs alone.
# metrics:
#   write_tools: [save_*, send_*]
#   allowed_calls: 20
#   time_limit: 60
#   policy: policy.yaml
