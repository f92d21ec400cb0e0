"""The study of Strong et al.: routing among experts who were never seen in training."""
