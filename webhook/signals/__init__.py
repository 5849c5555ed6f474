"""What a rule can wait for. Each kind of signal is one file here, and is found without a list."""

from importlib import import_module
from pkgutil import iter_modules

from webhook.signals.signal import Signal

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

KINDS = sorted(Signal.__subclasses__(), key=lambda kind: kind.__module__, reverse=True)
