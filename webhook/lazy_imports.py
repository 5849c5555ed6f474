"""Python's `lazy` imports, for a whole package at a time."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lazy_within(package: str) -> Iterator[None]:
    """Modules of `package` that load in this block import each name only when they first use it."""
    sys.set_lazy_imports_filter(lambda importer, *_: f"{importer}.".startswith(f"{package}."))
    sys.set_lazy_imports("all")
    try:
        yield
    finally:
        sys.set_lazy_imports("normal")
        sys.set_lazy_imports_filter(None)
