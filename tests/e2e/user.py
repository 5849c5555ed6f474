"""Someone at a second terminal, beside `demo --keep`."""

import asyncio
import json
import re
import subprocess
from pathlib import Path

from tests.e2e.harness import eventually, short_gates
from webhook.sandbox.processes import environment

ROOT = Path(__file__).parents[2]


def blocks(page):
    return re.findall(r"```sh\n(.*?)\n```", (ROOT / "docs" / page).read_text(), re.S)


class User:
    def __init__(self, demo, home):
        self.demo, self.home = demo, home
        (self._export,) = re.findall(r"^  (export .*)", demo.log.read_text(), re.M)
        (home / "manifests").symlink_to(ROOT / "manifests")

    async def types(self, script, code=0):
        """All that it prints, on one line. With a `code` of None, it may end in any way."""
        result = await asyncio.to_thread(
            subprocess.run,
            ["sh", "-ec", f"{self._export}\n{script}"],
            cwd=self.home,
            env=environment({"HOME": str(self.home)}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert code in (None, result.returncode), result.stdout
        return " ".join(result.stdout.split())

    async def sees(self, script, *patterns):
        """The last line only looks, so it is typed again until it shows all of the patterns."""
        actions, _, look = script.rpartition("\n")
        printed = await self.types(actions)

        async def lacking():
            shown = await self.types(look, code=None)
            return [(each, shown) for each in patterns if not re.search(each, shown)]

        await eventually(lacking, [], seconds=90)
        return printed

    async def get(self, what):
        return json.loads(await self.types(f"kubectl get {what} -o json"))

    async def finds_held(self, expected):
        async def held():
            nodes = (await self.get("nodes"))["items"]
            return {n["metadata"]["name"]: short_gates(n) for n in nodes if short_gates(n)}

        await eventually(held, expected, seconds=90)
