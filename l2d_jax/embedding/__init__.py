"""From images to features: augmentation, the feature cache and the embedding model."""
