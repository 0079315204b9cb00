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
