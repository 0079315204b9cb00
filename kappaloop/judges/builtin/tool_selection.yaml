question: Was this the right tool to call at that point, given the task and the tools on offer?
unit: call
sees: [task, tools, steps]
requires: [calls]
pass_level: 1
levels:
  - score: 1
    name: correct
    description: The tool serves what the task needed next, and no other on offer fits clearly better.
  - score: 0
    name: incorrect
    description: The tool cannot serve that need, does not exist, or another on offer clearly fits better.
