from distsparse.cli import main

main()
