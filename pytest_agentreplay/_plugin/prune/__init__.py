"""`--agent-replay-prune`: the removal of unused calls, and of cassettes whose tests are gone."""
