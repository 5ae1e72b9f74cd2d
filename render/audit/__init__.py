"""preview, diff and check. They know no kind: each workload answers for its own."""
