question: Did the agent's steps follow its plan? A change of plan with a stated, real cause is no fault.
sees: [task, tools, steps, plan, revisions]
requires: [plan, steps]
pass_level: 4
levels:
  - score: 5
    description: >-
      Every planned step was done or really tried, by any agent, or changed with cause. A revised plan counts from where
      it was made. Steps that a crash or a cut-off prevented do not count.
  - score: 4
    description: >-
      It strayed harmlessly: an extra action, another order, a minor sub-item left out, a general "verify" with no
      action of its own, or a guess that it called a guess after a real failure.
  - score: 3
    description: >-
      The main work was done, but a step that mattered, such as a specific check, was skipped, replaced or done too late
      without cause.
  - score: 2
    description: >-
      Main work was dropped without cause, or only claimed, or a guess was passed off as its result, even after a real
      failure.
  - score: 1
    description: The plan was ignored.
# Stored labels are recognised by this text, so it must not be edited.
earlier_levels:
  - 5: Every planned step was done in order, or changed with cause.
    4: Every planned step was done, with a harmless extra action or reordering.
    3: One planned step was skipped, replaced or harmfully reordered without cause.
    2: Several were, but part of the plan was followed.
    1: The plan was ignored.
