"""`--agent-replay-prune`: workers collect evidence, and the controller removes what is dead."""
