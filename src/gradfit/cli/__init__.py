"""The command line, one file a command. Numeric libraries are imported only inside a running command."""
