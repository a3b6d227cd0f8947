"""spark-submit jobs/score.py --config conf/score.toml

Takes the same flags as `spark-cgdt score`.
"""

import sys

from spark_cgdt.cli import main

if __name__ == "__main__":
    sys.exit(main(["score", *sys.argv[1:]]))
