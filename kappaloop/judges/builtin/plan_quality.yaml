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
# Stored labels are recognised by this text, so it must not be edited.
earlier_levels:
  - 5: It would. Every requirement is met, in a workable order, with no wasted step.
    4: It would, but a step is needless or vague.
    3: It would not. One step is missing, impossible or out of order.
    2: It would not. Several steps are missing, impossible or out of order.
    1: It addresses another task, or names no usable step.
