from edge_diag.cli.main import main

main(prog_name="edge-diag")
