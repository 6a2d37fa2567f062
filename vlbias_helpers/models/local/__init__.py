"""Chat models that run here, and the paths by which they share work between prompts."""
