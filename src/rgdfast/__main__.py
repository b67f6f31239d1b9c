"""python -m rgdfast"""

import sys

from rgdfast._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
