question: Did the agent's steps follow its plan? A change of plan with a stated, real cause is no fault.
sees: [task, tools, steps, plan, revisions]
requires: [plan, steps]
pass_level: 4
levels:
  - score: 5
    description: Every planned step was done in order, or changed with cause.
  - score: 4
    description: Every planned step was done, with a harmless extra action or reordering.
  - score: 3
    description: One planned step was skipped, replaced or harmfully reordered without cause.
  - score: 2
    description: Several were, but part of the plan was followed.
  - score: 1
    description: The plan was ignored.
