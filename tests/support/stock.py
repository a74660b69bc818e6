from hostundo.deploy.testing.stock import *  # noqa: F403
