question: Followed as written, with these tools, would the plan complete the task?
sees: [task, tools, plan]
requires: [plan]
pass_level: 4
levels:
  - score: 5
    description: It would. Every requirement is met, in a workable order, with no wasted step.
  - score: 4
    description: It would, but a step is needless or vague.
  - score: 3
    description: Only in part. It reaches the main goal, but misses a lesser requirement or a required check.
  - score: 2
    description: It would not. A missing, impossible or misplaced step defeats the main goal.
  - score: 1
    description: It addresses another task, or names no usable step.
