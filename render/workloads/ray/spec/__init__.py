"""What a Ray resource says. Nothing here decides or edits."""
