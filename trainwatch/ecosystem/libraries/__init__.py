"""One file for each library that a job may use."""
