"""`python -m mapqc_gate` is the `mapqc-gate` command."""

from mapqc_gate.cli import main

raise SystemExit(main())
