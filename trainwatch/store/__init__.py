"""The run's folder: incidents, and the recording. The engine never waits for any of it."""
