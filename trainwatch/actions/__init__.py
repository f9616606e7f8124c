"""Acts on an incident when the user has asked for it: stops the job, runs a command, or sends a notification."""
