"""The job through the pytest plugin."""


def test_apply(hostundo):
    hostundo.apply("spec.yaml")


def test_reset(hostundo):
    hostundo.reset()
