"""Where results go: the terminal, files and folders, and each way of writing Secrets."""
