"""Prints docs/plan-and-reset.svg: a real plan and reset of the demo's spec. Run it as root."""

import re
import shlex
from html import escape

from hostundo.deploy.cli.demo import SPEC
from hostundo.inventories.sandbox import Sandbox

COLOURS = {"31": "#ff7b72", "32": "#7ee787", "33": "#e3b341", "2": "#8b949e"}
COLUMN, LINE = 560, 17


def on_a_terminal(sandbox: Sandbox, command: str) -> list[str]:
    script = ["script", "--quiet", "--return", "--command", f"{command} 2>/dev/null", "/dev/null"]
    done = sandbox.run(script, cwd=SPEC.parent, env={"TERM": "xterm"}, check=True)
    return done.stdout.replace("^@", "").splitlines()  # how a terminal echoes the end of input


def text(line: str, x: int, y: int) -> str:
    codes = "".join(re.findall(r"^\033\[([\d;]+)m", line)).split(";")
    colour = COLOURS.get(codes[-1], "#e6edf3")
    weight = ' font-weight="bold"' if "1" in codes else ""
    plain = escape(re.sub(r"\033\[[\d;]*m", "", line)).replace(" ", "&#160;")
    return f'<text x="{x}" y="{y}" fill="{colour}"{weight}>{plain}</text>'


with Sandbox() as sandbox:
    sandbox.container(name="node1", lived_in=True)
    plan = on_a_terminal(sandbox, f"hostundo plan {SPEC.name} -i node1")
    on_a_terminal(sandbox, f"hostundo apply {SPEC.name} -i node1 --yes")
    login = shlex.join(["ssh", "-t", "-F", str(sandbox.ssh_config), "node1"])
    reset = on_a_terminal(sandbox, f"{login} hostundo reset --yes")

columns = [
    ["\033[2m$ hostundo plan node.yaml -i node1", *plan],
    ["\033[2mnode1# hostundo reset --yes", *reset],
]
size = f'viewBox="0 0 {2 * COLUMN + 20} {(max(map(len, columns)) + 1) * LINE + 10}"'
print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" font-size="11.3">')
print('<rect width="100%" height="100%" rx="8" fill="#0d1117"/>')
for across, lines in enumerate(columns):
    for down, line in enumerate(lines, 1):
        print(text(line, 14 + across * COLUMN, 6 + down * LINE))
print("</svg>")
