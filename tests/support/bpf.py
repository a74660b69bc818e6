"""Loads a BPF program that passes every packet, since the sandbox has no compiler."""

_LOAD = """
python3 - <<'END'
import ctypes, socket, struct
def bpf(command, arguments):
    libc = ctypes.CDLL(None, use_errno=True)
    result = libc.syscall(321, command, ctypes.create_string_buffer(arguments, 128), 128)
    assert result >= 0, ctypes.get_errno()
    return result
# r0 = verdict; exit
code = ctypes.create_string_buffer(struct.pack("<BBhiBBhi", 0xB7, 0, 0, {verdict}, 0x95, 0, 0, 0))
licence, path = ctypes.create_string_buffer(b"GPL"), ctypes.create_string_buffer(b"{pin}")
at = ctypes.addressof
program = bpf(5, struct.pack("<IIQQ24x16s", {type}, 2, at(code), at(licence), b"{name}"))
{then}
END
"""
_PIN = 'bpf(6, struct.pack("<QI", at(path), program))'
KINDS = {"tc": {"type": 3, "verdict": -1}, "xdp": {"type": 6, "verdict": 2}}
TCX_HOOKS = {"ingress": 46, "egress": 47}


def pinned(kind, pin):
    """A script that pins a program for `tc` or `ip` to attach. It is named after the pin."""
    return _LOAD.format(**KINDS[kind], pin=pin, name=pin.rpartition("/")[2], then=_PIN)


def on_tcx(name, link, direction):
    """A script that attaches a program by tcx, which Linux has from 6.6 on."""
    target = f'socket.if_nametoindex("{link}"), program, {TCX_HOOKS[direction]}'
    attach = f'bpf(8, struct.pack("<III", {target}))'
    return _LOAD.format(**KINDS["tc"], pin="", name=name, then=attach)
