models: [openai/gpt-5.2]
judges: [plan_quality]
settings: {reasoning_effort: high}
