"""The part of hostundo that runs on hosts: Python 3.9, with no pyinfra, pydantic or YAML."""

VERSION = "0.2.0.dev0"
