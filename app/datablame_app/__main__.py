from datablame_app.cli import main

main()
