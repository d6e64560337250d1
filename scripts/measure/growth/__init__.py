"""The measurements of scripts/growth. docs/benchmarks.md gives the method."""
