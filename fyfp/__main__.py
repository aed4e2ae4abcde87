"""``python -m fyfp`` is the ``fyfp`` command."""

from fyfp.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
