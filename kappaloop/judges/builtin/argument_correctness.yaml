question: Were the call's arguments correct, given the tool and what the agent knew at that point?
unit: call
sees: [task, tools, steps]
requires: [calls]
pass_level: 1
levels:
  - score: 1
    name: correct
    description: >-
      The arguments fit the tool, and every value agrees with the task, the agent's instructions and earlier results. A
      value taken faithfully from a result is correct, even if the call behind that result was wrong.
  - score: 0
    name: incorrect
    description: >-
      An argument is missing, malformed, invented, or at odds with the task or an earlier result. That includes a true
      value that the instructions rule out for this action, the agent's own earlier mistake used again, and free text
      that misstates a fact that matters.
