"""`python -m clinker_lsp`."""

from clinker_lsp.main import main

main()
