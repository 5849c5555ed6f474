"""`make test-nodes`: download what the tests need, then run pytest where nothing can get out."""

import os
import subprocess
import sys
from pathlib import Path

from tests.nodes import downloads
from webhook.sandbox.binaries import FOLDER_VARIABLE
from webhook.sandbox.errors import SandboxError

HERE = Path(__file__).parent
_OPTIONS = (
    "--verbose",
    "--tb=short",
    # A test that fails has usually waited for minutes.
    "--maxfail=2",
    # Unlike a path among the arguments, this gives way to a file that the user names.
    f"--override-ini=testpaths={HERE}",
    # The first test's time includes building the images.
    "--timeout=900",
    "-pno:cacheprovider",
)


def main(arguments):
    if os.geteuid() != 0:
        sys.exit(
            "make test-nodes needs root, to install Debian packages and to make namespaces. "
            "Run it with sudo, or run make test, which needs none."
        )
    try:
        os.environ[FOLDER_VARIABLE] = str(downloads.fetch_all())
        pytest = [sys.executable, "-m", "pytest", *_OPTIONS, *arguments]
        sealed = [*downloads.CONTAINED, "--net", "bash", HERE / "seal.sh", downloads.CACHE]
        sys.exit(subprocess.run([*sealed, *pytest], stdin=subprocess.DEVNULL).returncode)
    except SandboxError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


main(sys.argv[1:])
