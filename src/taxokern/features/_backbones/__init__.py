"""Features from pretrained image models."""
