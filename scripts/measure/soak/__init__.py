"""scripts/soak: a long mixed run, and the judging of its flatness."""
