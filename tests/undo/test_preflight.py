"""What a plan finds out about the host as a whole."""

import pytest

from hostundo.deploy.testing.direct import Direct
from hostundo.deploy.testing.stock import assert_same, observe
from tests.support import nvidia

FILE = "files: {/etc/small: {content: one}}\n"
CLAIM = "node: {state_paths: [/var/lib/somenode]}\n"
SERVICE = "[Service]\nExecStart=sleep 1d\n"


def warned(report, code):
    return sorted(warning["id"] for warning in report["warnings"] if warning["code"] == code)


def show_in_sys(host, folder):
    """A container's /sys is a small tmpfs of its own, which lacks most folders."""
    host.run(f"""
        [ "$(findmnt -no FSTYPE /sys)" = tmpfs ]
        mount -o remount,rw /sys; mkdir -p /sys/{folder}
        mount --bind /srv/sys/{folder} /sys/{folder}
    """)


def test_each_filesystem_must_have_room(bare):
    engine, large = Direct(bare), "x" * 100_000
    bare.run("""
        mount -t tmpfs -o size=64k tmpfs /opt
        mount -t tmpfs -o nr_inodes=2 tmpfs /mnt
        head -c 4M /dev/zero > /etc/large
    """)
    assert engine.blockers(f"files: {{/opt/a/b: {{content: {large}}}}}")["no-space"]["id"] == "/opt"
    two = "files: {/mnt/a: {content: a}, /mnt/b: {content: b}}"
    assert "inodes" in engine.blockers(two)["no-space"]["message"]

    bare.run("cp -a /var/lib /srv/; mount -t tmpfs -o size=12m tmpfs /var/lib")
    assert warned(engine.plan(FILE + CLAIM), "low-space") == ["/var/lib"]
    assert engine.plan(FILE)["warnings"] == []
    saving = engine.blockers("files: {/etc/large: {absent: true}}")["no-space"]
    assert saving["id"] == "/var/lib"
    assert "du -xh" in saving["fix"]


@pytest.mark.parametrize("folder", ["/var/lib", "/usr/local"])
def test_a_read_only_home_is_a_blocker_whose_fix_works(bare, folder):
    bare.run(f"mount --bind {folder} {folder} && mount -o remount,bind,ro {folder}")
    before = observe(bare)
    blocker = Direct(bare).blockers(FILE)["read-only"]
    assert_same(before, observe(bare))
    bare.run(blocker["fix"], check=False)
    Direct(bare).apply(FILE)


def test_services_that_would_fight_the_node(bare):
    engine = Direct(bare)
    for name in ("docker", "kubelet"):
        bare.write(f"/usr/lib/systemd/system/{name}.service", SERVICE)
    bare.run("""
        systemctl start docker kubelet
        printf 'Filename Type Size Used Priority\\n/dev/sdz2 partition 1024 0 -2\\n' > /srv/swaps
        mount --bind /srv/swaps /proc/swaps
    """)
    assert engine.plan(FILE)["warnings"] == []
    plan = engine.plan(CLAIM)
    assert warned(plan, "service-active") == ["docker.service", "kubelet.service"]
    assert warned(plan, "swap-active") == ["/dev/sdz2"]
    dealt_with = engine.plan(CLAIM + "units: {docker.service: {masked: true}}")
    assert warned(dealt_with, "service-active") == ["kubelet.service"]

    bare.write("/usr/local/sbin/systemctl", "#!/bin/sh\necho no bus >&2; exit 1\n", 0o755)
    assert warned(engine.apply(CLAIM, None, dry=True), "unknown-fact") == ["services"]


def test_a_plan_says_when_a_reboot_will_be_needed(bare):
    engine = Direct(bare)
    bare.run("""
        mkdir -p /srv/sys/module/some_driver
        echo live > /srv/sys/module/some_driver/initstate
    """)
    show_in_sys(bare, "module")
    spec = """
        files:
          /etc/default/grub.d/iommu.cfg: {content: a}
          /etc/modprobe.d/loaded.conf: {content: "options some-driver a=1"}
          /etc/modprobe.d/later.conf: {content: "options other_driver a=1"}
        edits:
          /etc/initramfs-tools/modules: {lines: [one, two]}
    """
    assert warned(engine.apply(spec), "reboot-needed") == [
        "/etc/default/grub.d/iommu.cfg",
        "/etc/initramfs-tools/modules",
        "/etc/modprobe.d/loaded.conf",
    ]
    bare.run("touch /run/reboot-required")
    plan = engine.plan("name: other\n" + FILE)
    assert warned(plan, "reboot-needed") == ["/run/reboot-required"]


def test_an_nvidia_gpu_needs_its_whole_driver(bare):
    engine, spec = Direct(bare), "cdi: {nvidia: true}"
    gpu = "/srv/sys/bus/pci/devices/0000:01:00.0"
    bare.run(nvidia.DRIVER + nvidia.TOOLKIT)
    bare.write(f"{gpu}/vendor", "0x10de\n")
    show_in_sys(bare, "bus")
    assert engine.blockers(spec)["unknown-fact"]["id"] == "GPU driver"

    bare.write(f"{gpu}/class", "0x030200\n")
    bare.run(f"ln -s ../drivers/nouveau {gpu}/driver")
    assert "nouveau" in engine.blockers(spec)["gpu-unbound"]["message"]
    assert engine.plan(FILE)["warnings"] == []

    bare.run(f"ln -sfn ../drivers/nvidia {gpu}/driver")
    assert "libcuda.so.1" in engine.blockers(spec)["driver-incomplete"]["message"]

    bare.run(r"printf 'libcuda.so.1\0libnvidia-ml.so.1\0' >> /etc/ld.so.cache")
    assert warned(engine.plan(spec), "driver-incomplete") == ["nvidia"]
    bare.run("touch /dev/nvidia-uvm")
    assert engine.plan(spec)["warnings"] == []
