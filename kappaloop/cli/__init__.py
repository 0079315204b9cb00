"""The command line: parse, call a workflow, print.

Commands work in the current folder, which may be empty. A flag beats the key of the same name in [the
config](config.md#the-config-file). An option for several values is repeated, as in `--judge a --judge b`.
`kappaloop --version` prints the version.

A `TIME` is in UTC unless it has a zone, and a date stands for its first moment. A `LENGTH` is written as 30m, 6h, 1d or
2w.

With --json, standard output is one JSON document, and all else goes to standard error. An undefined number is `null`.
An [estimate](python.md#estimate) is an object with `value`, `low` and `high`. The token counts are `input_tokens`,
`output_tokens`, and as parts of the input `cached_tokens` and `cache_written_tokens`.

--out keeps a file's permissions, follows a link and writes to a pipe. It refuses a suffix of the wrong kind, and an
existing file of another kind.
"""
