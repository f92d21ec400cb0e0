"""The command line: flags in, one function call out."""
