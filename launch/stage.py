"""`horl stage`, for launchers that want a script: torchrun --nproc-per-node=4 launch/stage.py RUN detector"""

import sys

from horl_hpc.cli.main import main

if __name__ == "__main__":
    main(["stage", *sys.argv[1:]])
