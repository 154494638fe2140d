"""Why a call missed, how two requests differ, and what would mend it."""
