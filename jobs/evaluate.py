"""spark-submit jobs/evaluate.py --config conf/evaluate.toml

Takes the same flags as `spark-cgdt evaluate`.
"""

import sys

from spark_cgdt.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
