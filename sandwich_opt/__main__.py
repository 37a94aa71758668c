"""``python -m sandwich_opt`` is the ``sandwich-opt`` command."""

from ._cli.main import main

raise SystemExit(main())
