"""Lets `python -m spark_cgdt` stand for `spark-cgdt`."""

import sys

from spark_cgdt.cli import main

if __name__ == "__main__":
    sys.exit(main())
