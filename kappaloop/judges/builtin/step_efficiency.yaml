question: Did the agent work without needless steps? A check that a careful person would make is not needless.
sees: [task, tools, steps]
requires: [steps]
pass_level: 4
levels:
  - score: 5
    description: Every step served the task.
  - score: 4
    description: One step was needless, and cost little.
  - score: 3
    description: Several steps were needless, or the agent took one clear detour.
  - score: 2
    description: About half of the steps were needless.
  - score: 1
    description: Most steps were needless, or the agent went round in circles.
