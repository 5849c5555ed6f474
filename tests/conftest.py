from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.api_server", "tests.commands"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
