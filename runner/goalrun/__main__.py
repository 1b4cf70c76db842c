from goalrun.cli.main import main

main()
