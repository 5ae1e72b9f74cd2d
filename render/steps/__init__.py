"""The steps of a render that are no one workload's."""
