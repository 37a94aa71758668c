"""The ``sandwich-opt`` command. It holds no mathematics, and imports the rest only to run."""
