"""spark-submit jobs/train.py --config conf/train.toml

Takes the same flags as `spark-cgdt train`.
"""

import sys

from spark_cgdt.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
