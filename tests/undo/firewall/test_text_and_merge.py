"""Properties of the parts that need no host: the parsers, the merge, and table bodies."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostundo.operations.base.problems import validate
from hostundo.undo.kinds.firewall import body, iptables, legacy, netlink
from hostundo.undo.kinds.firewall.merge import merge
from hostundo.undo.kinds.firewall.model import Item, Part, Table
from hostundo.undo.kinds.network import attributes
from hostundo.undo.model.errors import HostundoError
from hostundo.undo.snapshot.firewall import parse_ipsets, parse_ruleset

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
TRICKY = [
    '"',
    "\\",
    "\n",
    "COMMIT",
    "*nat",
    ":X - [0:0]",
    " -j OWN",
    "#",
    "[1:1] -A INPUT",
    "é",
    " --comment x",
]
SYNTAX = [*"\n\"'%$#{};-\\ a", "\n}\n", "\ntable ip b {\n", "\n\t}\n", " {\n", "\\\n"]
syntax = st.lists(st.sampled_from(SYNTAX), max_size=8).map("".join)
unquoted = syntax.map(lambda text: text.replace('"', ""))
comments = st.lists(st.sampled_from(TRICKY), max_size=5).map("".join)
keys = st.lists(st.sampled_from("abcde"), max_size=6)


def table(rules, policy="accept", chain="c"):
    items = [Item(key, key, [key[2:]] if key.startswith("j-") else []) for key in rules]
    return Table("", "", {f"chain {chain}": Part("", "", items, [], policy)})


def rules_of(merged):
    return [item.key for item in merged.chains["c"].items]


def is_within(some, all_):
    rest = iter(all_)
    return all(key in rest for key in some)


@seeded
@given(st.lists(st.tuples(comments, st.sampled_from(["OWN", "DROP"])), max_size=4))
def test_a_legacy_comment_stays_inside_its_rule(rules):
    lines = []
    for comment, target in rules:
        quoted = comment.replace("\\", "\\\\").replace('"', '\\"')
        lines.append(f'[1:2] -A INPUT -m comment --comment "{quoted}" -j {target}\n')
    heads = ":INPUT DROP [3:4]\n:FORWARD ACCEPT [0:0]\n:OUTPUT ACCEPT [0:0]\n:OWN - [0:0]\n"
    saved = f"*filter\n{heads}{''.join(lines)}COMMIT\n"

    (parsed,) = legacy.parse(f'# Generated "\n{saved}# Completed\n').values()
    assert legacy.render("filter", parsed) == saved
    assert [iptables.comment(rule.data) for rule in parsed.chains["INPUT"].items] == [
        comment for comment, _ in rules
    ]
    assert parsed.without_chains(["OWN"]).rules == sum(target == "DROP" for _, target in rules)


@seeded
@given(st.text('"\\#$%{};*:[a', min_size=1, max_size=4), st.sampled_from(["", "[1:2] "]))
def test_a_quote_in_a_chain_or_link_name_opens_nothing(name, counters):
    rules = [f"{counters}-A {name} -i {name} -j DROP", f'{counters}-A {name} -o {name} -g "x']
    saved = "\n".join(["*nat", f":{name} - [0:0]", *rules, "COMMIT", "*raw", ""])
    assert iptables.parse(saved) == {"nat": {name: ("-", "[0:0]", rules)}}


@seeded
@given(syntax, st.sampled_from(["a", "b"]))
def test_no_comment_hides_a_rule_from_the_snapshot(comment, changed):
    def listing(port):
        return "".join(
            f'table ip {name} {{\n\tchain c {{\n\t\tcounter comment "{comment}"\n'
            f"\t\ttcp dport {port if name == changed else 1} drop\n\t}}\n}}\n"
            for name in "ab"
        )

    assert {"ip a", "ip b"} <= parse_ruleset(listing(1)).keys()
    assert parse_ruleset(listing(1)) != parse_ruleset(listing(2))


@seeded
@given(st.lists(unquoted, max_size=3))
def test_an_ipset_comment_stays_with_its_member(texts):
    members = [f'192.0.2.{n} comment "{text}"' for n, text in enumerate(texts)]
    saved = "".join(["create a hash:ip hashsize 64 comment\n", *(f"add a {m}\n" for m in members)])
    assert parse_ipsets(saved) == {"a": {"type": "hash:ip comment", "lines": members}}


@seeded
@given(syntax)
def test_a_body_that_is_taken_never_closes_its_table(text):
    try:
        commands = body.commands("inet a", text)
    except HostundoError:
        return
    depths, closer = [0], ""  # what ends the string or comment that we are in
    for character in commands.removeprefix("table inet a\ndelete table inet a\ntable inet a "):
        if closer:
            closer = "" if character == closer else closer
        elif character in "{}":
            depths.append(depths[-1] + (1 if character == "{" else -1))
        else:
            closer = {'"': '"', "#": "\n"}.get(character, "")
    assert not closer and depths[-1] == 0 and min(depths[1:-1]) > 0


@seeded
@given(syntax.filter(lambda text: text.strip("a-")))
def test_a_name_never_reaches_nft_as_syntax(text):
    name = f"ip a{text}"
    assert validate({"firewall": {"tables": {name: ""}}})[1]
    assert body.list_command(name) == "list ruleset ip"


@seeded
@given(st.dictionaries(st.integers(40, 60), st.binary(max_size=9)), st.ip_addresses())
def test_routing_attributes_that_we_do_not_know_survive(unknown, address):
    layout = {5: ("via", attributes.IP)}
    data = netlink.pack({5: address.packed, **unknown})
    assert attributes.pack(layout, attributes.unpack(layout, data)) == data


@seeded
@given(st.dictionaries(st.integers(1, 30), st.binary(max_size=9)))
def test_attributes_survive_packing(values):
    assert netlink.parse(netlink.pack(values)) == values


@seeded
@given(keys, keys)
def test_a_merge_keeps_every_rule_in_order_and_doubles_none(old, now):
    merged = merge(table(old, "drop"), None, table(now))
    assert is_within(old, rules_of(merged)) and merged.drops == ["c"]
    for key in {*old, *now}:
        assert rules_of(merged).count(key) == max(old.count(key), now.count(key))
    assert merge(table(old, "drop"), None, merged) == merged


@seeded
@given(keys, st.lists(st.sampled_from("xyz"), min_size=1), st.lists(st.sampled_from("pq")))
def test_a_merge_takes_out_our_rules_and_keeps_later_ones(old, ours, later):
    merged = merge(table(old), table(old + ours, "drop"), table(later + old + ours, "drop"))
    assert rules_of(merged) == later + old and not merged.drops


def test_a_rule_that_someone_deleted_stays_deleted():
    assert rules_of(merge(table("ab"), table("abx"), table("bx"))) == ["b"]


def test_a_chain_defined_anew_is_not_overwritten():
    now = Table("", "", {"chain c": Part("another hook", "", [], [], "drop")})
    with pytest.raises(HostundoError, match="chain c"):
        merge(table("a"), None, now)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("} flush ruleset; table ip x {", "closes nothing"),
        ('chain c { comment "{"; } }\nflush ruleset\ntable ip x { # }', "closes nothing"),
        ('chain c { comment "\\"; } }; table ip x { chain c { comment "; }', "closes nothing"),
        ("# {\n}", "line 2"),
        ('chain c {\ninclude"/etc/nftables.conf"\n}', "include"),
        ('chain c { comment "; }', "quote"),
        ("chain c {", "never closed"),
        ("table inet guard { }", "between its braces"),
        ("flags owner", "as soon as"),
        ("flags \\\n owner", "as soon as"),
        ("flags dormant, owner;", "as soon as"),
        ("chain c { }\0", "NUL"),
    ],
)
def test_a_body_cannot_leave_its_table(text, said):
    with pytest.raises(HostundoError, match=said):
        body.commands("inet guard", text)
    (problem,) = validate({"firewall": {"tables": {"inet guard": text}}})[1]
    assert said in str(problem)


@pytest.mark.parametrize(
    "name", ["guard", "inet a b", "inet a;flush", "ip4 a", "ip -a", "ip filter"]
)
def test_a_bad_name_is_refused(name):
    assert validate({"firewall": {"tables": {name: ""}}})[1]
