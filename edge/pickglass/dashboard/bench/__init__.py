"""The pilling bench: jobs that a grader works through, specimen by specimen. docs/pilling-bench.md describes it."""
