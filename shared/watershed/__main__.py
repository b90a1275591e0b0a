"""The entry point of `python -m watershed`."""

from watershed.cli.main import main

raise SystemExit(main())
