"""The kernel, the shell and the tools that come with the operating system."""
