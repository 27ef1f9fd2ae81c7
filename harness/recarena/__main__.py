from recarena.cli import main

main()
