question: Was this step of the agent's sound, given the task and what the agent knew at that point?
unit: step
sees: [task, tools, steps]
requires: [steps]
pass_level: 1
levels:
  - score: 1
    name: correct
    description: >-
      The step brings in no fault of its own that matters. That includes a sensible attempt that met an outage or found
      nothing, a second try or a check, a workable plan, and a right answer from common knowledge where nothing called
      for a look-up. A step that only sums up, hands over, passes on or reformats what an earlier step settled is
      correct, even if that was wrong. So is an honest report to another agent that something failed.
  - score: 0
    name: incorrect
    description: >-
      The step does one of these, even if it was put right later. It invents data, a source or a check, or takes from
      memory a fact that the task or the agent's own plan said to look up. It misreads the task or a result, or reasons
      or calculates wrongly. It breaks an explicit instruction. It takes an action that the agent could have known
      would not do the job, such as a wrong tool, bad arguments, faulty code, or a call that is written out and never
      made. It repeats such an action, or tries much the same thing yet again after two tries brought nothing new. It
      settles on an answer that is wrong, has no ground or is not what was asked, or ends the task without one.
