from dglwa.cli.main import main

main()
