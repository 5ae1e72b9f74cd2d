"""Have the templates write a plan, and report what it leaves open."""
