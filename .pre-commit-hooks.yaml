- id: agent-replay-check
  name: check cassettes
  description: Find torn lines, merge conflicts, edited requests, unfinished cassettes and secrets.
  entry: agent-replay check
  language: python
  files: (^|/)cassettes/.*\.jsonl(\.new)?$
