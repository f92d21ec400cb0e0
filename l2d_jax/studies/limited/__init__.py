"""The study of Hemmer et al.: deferral from a few answers and many artificial ones."""
