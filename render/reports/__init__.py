"""What each command says: a typed result that is read from an analysis, and its formats."""
