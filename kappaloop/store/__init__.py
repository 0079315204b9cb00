"""The database of traces, verdicts and labels.

The store is one SQLite file, `.kappaloop/store.db`. --store names another, or a PostgreSQL database. It holds traces,
verdicts, metrics, pairs, probes, samples, labels and incidents, so its folder ignores itself in git. Commit
`kappaloop.yaml`, `judges/`, `prompts/` and `calibration/`.

A verdict is keyed by the judge's fingerprint, a hash of all that a judge can see of the trace, the order and the
repeat. Each is saved as it arrives, so a stopped sweep resumes where it was.

There is no upgrade step: a newer kappaloop migrates the store when it opens it. An older kappaloop then refuses that
store.

A read-only SQLite store is read from a temporary copy, so `TMPDIR` needs room for it. Commands that must write refuse
it.
"""
