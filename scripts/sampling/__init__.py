"""Making a sample of a data directory, and the description that a test holds it to."""
