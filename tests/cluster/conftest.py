import pytest

from tests.e2e.proxy import FaultProxy


@pytest.fixture
async def proxy(api):
    async with FaultProxy(api) as proxy:
        yield proxy
