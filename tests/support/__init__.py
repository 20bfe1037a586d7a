"""What tests and benchmarks of real processes share. Nothing here needs pytest."""
