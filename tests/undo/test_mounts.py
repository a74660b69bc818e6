import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostundo.undo.model.errors import HostundoError
from hostundo.undo.system.mounts import Mount, parse_mounts
from hostundo.undo.system.programs import decode
from tests.support.probe import Probe

PIECES = [b" ", b"\t", b"\n", b"\r", b"\x0b", b"\\", b"\\040", b" - ", b"-", b"#", b"\xff", b"a"]
PIECES += ["é".encode(), "\u2028".encode(), "\x85".encode()]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map(lambda pieces: decode(b"".join(pieces)))
paths = texts.map("/{}".format)
mounts = st.builds(
    Mount,
    id=st.integers(1, 2**31),
    parent=st.integers(1, 2**31),
    device=st.just("0:42"),
    root=paths,
    point=paths,
    options=st.just("rw,relatime"),
    propagation=st.lists(st.sampled_from(["shared:1", "master:2", "unbindable"])).map(tuple),
    type=st.sampled_from(["ext4", "fuse.sshfs"]),
    source=texts,
    super_options=texts.map("rw,lowerdir={}".format),
)


def as_the_kernel_writes(mount):
    fields = [*map(str, mount[:6]), *mount.propagation, "-", *mount[7:]]
    escapes = {ord(character): f"\\{ord(character):03o}" for character in " \t\n\\#"}
    return " ".join(field.translate(escapes) for field in fields) + "\n"


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(mounts, max_size=3))
def test_any_table_reads_back(table):
    assert parse_mounts("".join(map(as_the_kernel_writes, table))) == table


@pytest.mark.parametrize("line", ["junk", "1 2 0:1 / / rw", "1 2 0:1 / / rw - ext4"])
def test_a_line_that_makes_no_sense_is_an_error_not_a_missing_mount(line):
    with pytest.raises(HostundoError, match="mount table"):
        parse_mounts(line)


def test_the_kernels_own_escapes(bare):
    point = "/mnt/a b\tc\nd\\040e\udcff"
    bare.run(r"p=$'/mnt/a b\tc\nd\\040e\xff'; mkdir " '"$p"; mount -t tmpfs "my disk" "$p"')
    found = Probe(bare).call("system.mounts", "[(m.point, m.source) for m in read_mounts()]")
    assert [point, "my disk"] in found
