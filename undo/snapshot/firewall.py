"""The sections for nftables, iptables and ipset. Listing creates no table and loads no module.

An iptables-nft table is in both of the first two, since each program misses what only the other
can express. Where only one of them lists it, the other section holds ELSEWHERE.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable

from hostundo.undo.kinds.firewall import iptables
from hostundo.undo.kinds.firewall.netlink import table_headers
from hostundo.undo.snapshot import ELSEWHERE, Section, iptables_twin, listed
from hostundo.undo.system.kernel import is_dormant, legacy_tables
from hostundo.undo.system.programs import find_program, host_module, run

VERSIONS = {"ip": "ipv4", "ip6": "ipv6"}
BUILT_IN_CHAINS = ("INPUT", "OUTPUT", "FORWARD", "PREROUTING", "POSTROUTING")
# In a process of its own each time, so that it spells extensions just as the program does.
_LIST = """import nftables, sys
binding = nftables.Nftables()
binding.set_stateless_output(True)
status, output, errors = binding.cmd(sys.argv[1])
sys.exit(errors) if status else print(output, end="")"""


def firewall(unknown: dict[str, str]) -> dict[str, Section]:
    # The kernel itself is asked, so that a missing program is never taken for an empty ruleset.
    tables = list(table_headers())
    twins = {table: twin for table in tables if (twin := iptables_twin(table))}
    nft = _find_nft() if tables else None

    saved: Section = dict.fromkeys(twins.values(), ELSEWHERE)
    # Without nft_compat there is no rule that only iptables can show, and asking may load it.
    if find_program("xtables-nft-multi") and not (nft and is_dormant("nft_compat")):
        for family in sorted({table.split()[0] for table in twins}):
            saved.update(_saved("nft", family))
    for family, version in VERSIONS.items():
        names = legacy_tables(family)
        if names and find_program("xtables-legacy-multi"):
            saved.update(_saved("legacy", family))
        else:
            missing = "iptables-legacy is not installed"
            unknown.update({f"iptables legacy {version} {name}": missing for name in names})

    # nft takes many times as long as iptables over a very large table.
    large = [table for table, twin in twins.items() if "sha256" in (saved[twin] or {})]
    nftables: Section = {}
    if nft:
        for command in _list_commands(tables, large):
            nftables.update(parse_ruleset(nft(command)))
    else:
        for table in tables:
            if table in twins and saved[twins[table]] != ELSEWHERE:
                nftables[table] = ELSEWHERE
            else:
                unknown[f"nftables {table}"] = "nft is not installed"
    nftables.update(dict.fromkeys(large, ELSEWHERE))
    return {"nftables": nftables, "iptables": {k: v for k, v in saved.items() if v}}


def _list_commands(tables: list[str], large: list[str]) -> list[str]:
    if large:
        from hostundo.undo.kinds.firewall.body import list_command

        return [list_command(table) for table in tables if table not in large]
    # One nft process spells an iptables extension out only for the first family that has it.
    families = [table.split()[0] for table in tables if iptables_twin(table)]
    second = {family for before, family in zip(families, families[1:]) if family != before}
    return ["list ruleset", *(f"list ruleset {family}" for family in sorted(second))]


def _find_nft() -> Callable[[str], str] | None:
    """The program runs beside the walk, so it is preferred to the binding."""
    if find_program("nft"):
        return lambda command: run(["nft", "--stateless", command]).output
    if host_module("nftables") is None:
        return None
    return lambda command: run([sys.executable, "-I", "-B", "-c", _LIST, command]).output


def _saved(back_end: str, family: str) -> Section:
    # Naming a table would create it.
    command = [f"xtables-{back_end}-multi", f"{iptables.COMMANDS[family]}-save"]
    tables = iptables.parse(run(command, check=back_end == "legacy").output)
    return {f"{back_end} {VERSIONS[family]} {name}": _as_commands(tables[name]) for name in tables}


def _as_commands(chains: dict[str, iptables.Chain]) -> Section | None:
    """None for a table that does nothing.

    A legacy table cannot be removed, and iptables-nft leaves its built-in chains behind, so an
    empty built-in chain that accepts is the same as none.
    """
    lines = []
    for name, (policy, _, rules) in sorted(chains.items()):
        if policy != "ACCEPT":
            lines.append(f"-N {name}" if policy == "-" else f"-P {name} {policy}")
        lines += rules
    return listed(lines) if lines else None


def parse_ruleset(text: str) -> Section:
    """Each table in nft's output, as lines that name their chain or set."""
    # nft escapes nothing, so a comment can pass for the end or start of a table. No line is
    # dropped for that: it is only filed in the wrong place.
    pieces = re.split(r"(?m)^table ([^\n]*) \{[^\n]*\n", text)[1:]
    bodies: dict[str, str] = {}
    for table, body in zip(pieces[::2], pieces[1::2]):
        bodies[table] = bodies.get(table, "") + re.sub(r"(?m)^\}\n(# Warning.*\n)*\Z", "", body)
    tables: Section = {}
    for table, body in bodies.items():
        blocks: dict[str, list[str]] = {}
        block = ""
        # A set's elements are wrapped over many lines.
        for line in re.sub(r",\n\s+", ", ", body).split("\n"):
            words = line.strip()
            if line == "\t}":
                block = ""
            elif not block and words.endswith(" {"):
                block = words[:-2]
                blocks.setdefault(block, [])
            elif words:
                blocks.setdefault(block, []).append(words)
        shared = iptables_twin(table) is not None
        lines = [line for name in sorted(blocks) for line in _lines(name, blocks[name], shared)]
        if lines or not shared:
            tables[table] = listed(lines)
    return tables


def _lines(block: str, body: list[str], shared: bool) -> list[str]:
    type_, _, name = block.partition(" ")
    if shared and name in BUILT_IN_CHAINS and len(body) == 1 and body[0].endswith("accept;"):
        return []
    if type_ in ("set", "map", "meter"):
        elements = [line for line in body if line.startswith("elements = {")]
        body = [line.split("\t# count")[0] for line in body if line not in elements]
        # Packets fill a dynamic set, and time empties one with timeouts.
        moving = re.compile(r"timeout |flags .*(dynamic|timeout)").match
        if elements and type_ != "meter" and not any(map(moving, body)):
            body += sorted(f"element {item}" for item in elements[0][13:-2].split(", "))
    return [f"{block}: {line}" if block else line for line in body] or [block]


def ipsets() -> Section:
    if not find_program("ipset") or is_dormant("ip_set"):
        return {}
    listing = run(["ipset", "save"], check=False)
    if listing.status and "Invalid argument" not in listing.errors:  # A kernel without ipset.
        listing = run(["ipset", "save"])
    return parse_ipsets(listing.output)


def parse_ipsets(text: str) -> Section:
    headers, members = {}, dict[str, list[str]]()
    # A comment may hold line breaks, but no quote.
    for line in re.findall(r'(?m)^(?:.*? comment "[^"]*")?.*(?=\n)', text):
        verb, name, rest = line.split(" ", 2)
        if verb == "create":
            headers[name], members[name] = re.sub(r" (initval|hashsize) \S+", "", rest), []
        elif " timeout " not in headers[name]:
            members[name].append(re.sub(r" packets \d+ bytes \d+", "", rest))
    return {name: {"type": headers[name], **listed(sorted(members[name]))} for name in headers}
