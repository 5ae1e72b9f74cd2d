from render.hosts.main import main

main()
