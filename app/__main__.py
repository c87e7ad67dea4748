from creche._cli import main

main()
