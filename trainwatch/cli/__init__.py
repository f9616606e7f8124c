"""The command line. Each command has one file, which parses its options, calls the rest of trainwatch and prints."""
