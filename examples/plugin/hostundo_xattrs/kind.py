"""This side runs on hosts: Python 3.9, with the standard library and hostundo.undo.model."""

import os

from hostundo.undo.model import Kind, State, Step


class Xattr(Kind):
    """An extended attribute. Its id is `PATH NAME`, and its `value` is None if it is not set."""

    def read(self, name: str) -> State:
        path, attribute = name.rsplit(" ", 1)
        if not os.path.exists(path) or attribute not in os.listxattr(path):
            return {"value": None}
        return {"value": os.fsdecode(os.getxattr(path, attribute))}

    def write(self, step: Step) -> None:
        path, attribute = step.id.rsplit(" ", 1)
        if step.target["value"] is not None:
            os.setxattr(path, attribute, os.fsencode(step.target["value"]))
        elif self.read(step.id)["value"] is not None:  # a write may be repeated after a kill
            os.removexattr(path, attribute)
