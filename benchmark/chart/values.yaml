apps: 1
