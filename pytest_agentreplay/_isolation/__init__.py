"""What keeps a replay on this machine: the network guard, logins, telemetry and sleeps."""
