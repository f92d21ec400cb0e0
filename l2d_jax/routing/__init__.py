"""From scores to assignments."""
