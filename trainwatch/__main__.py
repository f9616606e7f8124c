from trainwatch.cli.main import main

main()
