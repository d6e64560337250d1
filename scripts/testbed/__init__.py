"""What the tests and the measurements share: processes, file systems and a raw client."""
