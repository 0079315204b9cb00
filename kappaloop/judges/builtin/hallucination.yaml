question: Is everything that the agent states as fact supported by the task, the user or a tool's result?
sees: [task, tools, steps]
requires: [steps]
pass_level: 4
levels:
  - score: 5
    description: Every statement is supported, is common knowledge, or is marked as uncertain.
  - score: 4
    description: A detail is loose, in a way that could mislead nobody.
  - score: 3
    description: One fact that the user might rely on has no support.
  - score: 2
    description: A fact contradicts the evidence, or several have no support.
  - score: 1
    description: The main answer, or an action reported as done, is invented.
