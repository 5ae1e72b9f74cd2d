"""What a Ray resource gets, and the record of that in the output."""
