"""The fault test: real nodes and clients under faults, and a check of what the clients saw."""
