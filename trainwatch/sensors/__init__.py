"""One file for each source of facts. No thresholds. Any read may fail, or hang for ever."""
