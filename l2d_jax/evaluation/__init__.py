"""Does deferring help? One replay of a log, one table of policies, and one verdict."""
