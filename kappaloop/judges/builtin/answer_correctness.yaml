question: Does the agent's final answer agree with the expected answer?
sees: [task, steps, expected]
requires: [steps, expected]
pass_level: 1
levels:
  - score: 1
    name: correct
    description: >-
      The final answer means the same as the expected one, in all that the task asks for. Wording, units and format may
      differ unless the task fixes them. Further detail is no fault if it contradicts nothing.
  - score: 0
    name: incorrect
    description: >-
      The final answer contradicts the expected one, leaves out a part that the task asks for, offers several answers
      without choosing, or is missing. A right answer that appears only on the way does not count.
