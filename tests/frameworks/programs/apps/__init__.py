"""The tasks that the programs run. A program adds only its instrumentation."""
