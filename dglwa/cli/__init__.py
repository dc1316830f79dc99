"""The command line: a thin layer over the library, which it imports only when a command runs."""
