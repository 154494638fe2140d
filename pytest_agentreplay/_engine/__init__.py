"""The engine, which is the one place that decides hit, miss or record.

A call comes in through `handler`, is decided in `session`, and goes back to its adapter as a
`Playback` or a `Recording`.
"""
