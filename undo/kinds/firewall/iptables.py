"""Reads what iptables-save prints, on either back end."""

import re
from typing import NamedTuple

COMMANDS = {"ip": "iptables", "ip6": "ip6tables"}
# A quoted value may hold anything, line breaks too. Chains and links are named without quoting.
QUOTED = r'(?<= )(?<!-[Aiojg] )"(?:[^"\\]|\\.)*"'
_LINE = rf'(?m)^(?:#.*|(?:[^"\n]+|{QUOTED}|")+)'


class Chain(NamedTuple):
    policy: str  # "-" unless it is built in
    counters: str
    rules: list[str]  # whole lines


def parse(saved: str) -> dict[str, dict[str, Chain]]:
    """The chains of each table that was printed to its end."""
    tables = {}
    name, chains = "", dict[str, Chain]()
    for line in re.findall(_LINE, saved):
        if line.startswith(("-A ", "[")):
            chain = line.partition("-A ")[2].partition(" ")[0]
            chains[chain].rules.append(line)
        elif line.startswith("*"):
            name, chains = line[1:], {}
        elif line.startswith(":"):
            chain, policy, counters = line[1:].split(" ")
            chains[chain] = Chain(policy, counters, [])
        elif line == "COMMIT":
            tables[name] = chains
    return tables


def bare(rule: str) -> str:
    """The rule with its quoted values emptied, so that nothing in them passes for an option."""
    return re.sub(QUOTED, '""', rule) if '"' in rule else rule


def comment(rule: str) -> str:
    for match in re.finditer(rf" --comment ({QUOTED}|\S+)|{QUOTED}", rule):
        if match[1]:
            return re.sub(r'\\(.)|"', r"\1", match[1])
    return ""
