"""`make test-karpenter`. Karpenter listens on every address, so the run gets its own network."""

import argparse
import asyncio
import os
import subprocess
import sys
from pathlib import Path

from webhook.sandbox.binaries import FOLDER_VARIABLE, locate

parser = argparse.ArgumentParser(prog="make test-karpenter", allow_abbrev=False)
parser.add_argument("--kwok", type=Path, required=True, help="Karpenter's program of that name")
parser.add_argument("--source", type=Path, required=True, help="Karpenter's source, for its CRDs")
options, for_pytest = parser.parse_known_args()
if os.geteuid() != 0:
    sys.exit("make test-karpenter needs root, to make a network namespace. Run it with sudo.")
settings = {
    FOLDER_VARIABLE: str(asyncio.run(locate())),
    "KARPENTER_KWOK": str(options.kwok.absolute()),
    "KARPENTER_SOURCE": str(options.source.absolute()),
}
sealed = ["unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]
pytest = [sys.executable, "-m", "pytest", "-s", f"--override-ini=testpaths={Path(__file__).parent}"]
sys.exit(subprocess.run([*sealed, *pytest, *for_pytest], env=os.environ | settings).returncode)
