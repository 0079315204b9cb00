question: Does each thing that the agent states or concludes follow from what came before?
sees: [task, tools, steps]
requires: [steps]
pass_level: 4
levels:
  - score: 5
    description: >-
      Every step follows from the task, the results, the earlier steps or common sense, or is openly corrected. A
      plausible everyday inference needs no proof.
  - score: 4
    description: >-
      There is a gap, a repetition or a slip, but it changes no conclusion and would mislead nobody. A bare answer that
      fits the evidence belongs here.
  - score: 3
    description: >-
      The line of reasoning is clear, but a conclusion rests on a misreading, a miscalculation or a leap that common
      sense does not bridge.
  - score: 2
    description: A claim that matters is invented, or contradicts the task, a result or the agent's own steps.
  - score: 1
    description: The steps do not connect, or a bare answer has no ground in the run.
# Stored labels are recognised by this text, so it must not be edited.
earlier_levels:
  - 5: Every step follows from the task, the results and the earlier steps.
    4: There is a small leap or repetition, but nothing false or contradictory.
    3: One step contradicts what came before, or rests on an unsupported claim.
    2: Several steps do, but a line of reasoning is visible.
    1: The steps do not connect.
