from hostundo.deploy.testing.direct import *  # noqa: F403
