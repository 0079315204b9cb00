"""The Python interface: check the arguments, call a workflow, and return its result.

Import from `kappaloop` itself: the modules under it are its inner workings. The results and the parts in the last two
rows are handed to you, and need no import.

Everything also works inside a running event loop, and long work shows progress in a terminal or a notebook. A path in
an argument is relative to the working directory.

Arguments are checked, and None stands for the default. The signatures use these names for types:

| Type | Takes |
|---|---|
| `OneOrMore[X]` | One X, or a list of them |
| `JudgeOrName` | A judge's name, or the `JudgeDefinition` that `define_judge` returns |
| `PathLike` | A string or a `Path` |
| `Count`, `CountOrZero` | A whole number from 1, or from 0 |
| `Positive`, `NotNegative`, `Share` | A number above 0, from 0, or from 0 to 1 |
| `Prices` | Dollars per million tokens, as in `{"openai/gpt-5.2": {"input": 1.75, "output": 14}}` |
| `ReferenceSource` | The path of a reference file, or a dict with its content |
| `Use` | `"compare"`, `"decide_when_sure"` or `"decide"` |
"""
