"""`--agent-replay-prune`: the removal of dead calls, and of cassettes whose tests are gone."""
