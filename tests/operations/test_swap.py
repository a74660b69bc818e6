import random
from base64 import b64encode

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.undo.kinds.edit.parts import Comment, line_selector
from hostundo.undo.kinds.swap import fstab

SWAP = (
    ["/swapfile", "none", "swap", "sw"],
    ["UUID=1f", "swap", "swap"],
    ["/a\\040b", "x", "swap", "pri=3", "0", "0"],
)
OTHER = (
    ["LABEL=swapdata", "/srv/swap", "ext4", "noauto", "0", "2"],
    ["swap", "swap", "tmpfs", "swap"],
    ["#/dev/sdb2", "none", "swap", "sw"],
    ["#", "old", "swap", "space"],
    ["/dev/caf\udce9\x0cx", "swap", "swapfs"],
    ["/dev/sdc", "swap"],
    [],
)


@pytest.mark.parametrize("seed", range(5))
def test_only_swap_lines_change_and_every_byte_comes_back(seed):
    pick = random.Random(seed)
    for _ in range(200):
        rows = pick.choices(SWAP + OTHER, k=pick.randrange(8))
        lines = [
            pick.choice(["", " ", "\t"])
            + "".join(field + pick.choice([" ", "\t", " \t "]) for field in row[:-1])
            + "".join(row[-1:])
            + pick.choice(["\n", "\r\n", " \n"])
            for row in rows
        ]
        if lines and pick.random() < 0.3:
            lines[-1] = lines[-1].rstrip("\r\n")
        text = original = "".join(lines)
        found = fstab.swap_lines(text)
        assert fstab.swap_lines("\ufeff" + text) == found
        parts = {line: Comment(line_selector(line)) for line in found}

        for line, part in parts.items():
            assert part.get(text) is None
            text = part.put(text, fstab.commented(line))
            assert part.get(text) == fstab.commented(line)
        assert text == "".join(
            line.replace(row[0], f"#hostundo:{row[0]}", 1) if row in SWAP else line
            for row, line in zip(rows, lines, strict=True)
        )
        assert fstab.swap_lines(text) == found
        for part in parts.values():
            text = part.put(text, None)
        assert text == original


def test_the_admins_edits_to_fstab_survive(bare):
    def fstab_is(expected):
        assert bare.run("base64 -w0 /etc/fstab").stdout == b64encode(expected).decode()

    original = (
        b"\xef\xbb\xbf# caf\xe9\r\n/one\tnone\tswap\tnoauto\r\n#/old none swap sw\r\n"
        b"LABEL=swapdata /swap ext4 noauto\r\n/two none swap noauto\r\n/three none swap noauto\r\n"
    )
    bare.write("/etc/fstab", original)
    engine = Direct(bare)
    engine.apply("swap: true", "unchanged")
    step = next(step for step in engine.apply("swap: false")["steps"] if step["kind"] == "swap")
    assert step["diff"][:2] == ["-/one\tnone\tswap\tnoauto", "+#hostundo:/one\tnone\tswap\tnoauto"]
    engine.apply("swap: true")
    fstab_is(original)

    engine.apply("swap: false")
    bare.run(r"""
        sed -i '\,/two,d' /etc/fstab
        printf '/new /new ext4 noauto\n/four none swap noauto\n' >> /etc/fstab
        printf '/three none swap noauto\r\n' >> /etc/fstab
    """)
    engine.ask("check", "different")
    engine.apply("swap: false")
    assert bare.run("findmnt --fstab --types swap", check=False).stdout == ""
    bare.run("hostundo reset --yes")
    added = b"/new /new ext4 noauto\n/four none swap noauto\n/three none swap noauto\r\n"
    fstab_is(original.partition(b"/two")[0] + added)
