"""The measurements behind scripts/producer-performance and scripts/crossover."""
