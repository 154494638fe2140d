"""What is known about each provider: its hosts, paths, variables, logins and dialect."""
