"""The one way in which a run changes cassettes, for an update, a prune, `--fresh` and drift.

In each process the witness gathers evidence. When the run is over, the verdict judges all of it,
and the settlement has the store apply the changes.
"""
