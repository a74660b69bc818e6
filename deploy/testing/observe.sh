# Prints a host's state by stock tools alone, as sections that each start with "=== name".
# Any listing that fails ends the script with a failure.
set -uo pipefail
export LC_ALL=C
export SYSTEMD_BUS_TIMEOUT=100  # under emulation on a busy machine, a listing outlasts the usual 25 s
section() { echo "=== $1"; }
installed() { type -P "$1" > /dev/null; }

# Regular files and all else are listed apart: only their times and sizes mean something.
# A named network namespace passes for a regular file, but cannot be read.
walk() {
    find /etc /var/lib /opt /usr/local /run "${extra_paths[@]}" -ignore_readdir_race \
        \( -regextype posix-extended -regex "$noise" -prune \) -o "$@"
}
section files
walk -type f -printf '%p\tfile %m %U:%G links=%n size=%s mtime=%T@\n' \
    -o -type l -printf '%p\tlink %U:%G -> %l\n' -o -printf '%p\t%y %m %U:%G\n'
section contents
walk -type f -size +0 -print0 | xargs -0r sha256sum | sed -E 's/^(\S+)  (.*)/\2\t\1/'
section xattrs
walk -print0 | xargs -0r getfattr --absolute-names --no-dereference --dump --match=- -e hex |
    awk '/^# file: / { file = substr($0, 9); next } NF { print file "\t" $0 }'

section sysctls
sysctl -a 2> /dev/null

section nftables
nft --stateless list ruleset 2> /dev/null
for tool in iptables-nft ip6tables-nft iptables-legacy ip6tables-legacy; do
    section $tool
    # Asking would load the legacy modules. Without them there are no legacy tables.
    if [[ $tool == *-nft || -e /proc/net/${tool%%tables*}_tables_names ]]; then
        $tool-save 2> /dev/null
    fi
done

section links
ip -oneline -details link
section addresses
ip -oneline address
for family in 4 6; do
    section routes-ipv$family
    ip -$family -oneline route show table all
    section rules-ipv$family
    ip -$family rule
done

section ipvs
# Asking would load ip_vs. Without it there are no virtual services.
if [[ -e /proc/net/ip_vs ]] && installed ipvsadm; then ipvsadm --save --numeric; fi
section conntrack
# The program would load nf_conntrack_netlink. Until that is loaded, /proc has the same entries.
if installed conntrack && [[ -e /run/systemd/container || -e /sys/module/nf_conntrack_netlink ]]; then
    for family in ipv4 ipv6; do conntrack --dump --family $family 2> /dev/null; done
elif [[ -e /proc/net/nf_conntrack ]]; then
    sed -E 's/^\S+ +\S+ +//' /proc/net/nf_conntrack
fi
section tc
# Handle 0: is a link's default, which comes and goes with the link's state.
tc qdisc show | while read -r _ kind handle _ link settings; do
    [[ $handle != 0: ]] || continue
    echo "$link qdisc $kind $handle $settings"
    if [[ $kind == clsact ]]; then parents=(ingress egress); else parents=("parent $handle"); fi
    for parent in "${parents[@]}"; do
        tc -oneline filter show dev "$link" $parent | awk -v at="$link $parent" '{ print at, $0 }'
    done
done
section bpf-attachments
# XDP shows under links too. tcx needs bpftool 7.3 or later.
if installed bpftool; then
    bpftool net show | awk '/^[a-z_]+:$/ { hook = $1; next } NF { print hook, $0 }'
fi

section unit-files
# This listing takes longer than all the rest, and follows from the files in the unit folders.
folders=({/etc,/run,/lib,/usr/lib,/usr/local/lib}/systemd/{system{,.*},transient,generator*})
unit_files() { find -H "${folders[@]}" "$@" 2> /dev/null || true; }
units=$({
    unit_files -printf '%p %l\n' | sort
    unit_files -xtype f | sort | xargs -d '\n' cat
} | sha256sum)
echo "${units%% *}"
if [[ $listed != *"${units%% *}"* ]]; then
    systemctl list-unit-files --no-legend --no-pager | awk '{ print $1, $2 }'
fi
section units
systemctl list-units --state=active,activating,deactivating,failed --plain --no-legend --no-pager |
    awk '{ print $1, $2, $3, $4 }'

section mounts
findmnt --raw --noheadings --output TARGET,SOURCE,FSTYPE,OPTIONS,PROPAGATION
section swap
swapon --show=NAME,TYPE,SIZE,PRIO --raw --noheadings
section modules
# A container sees the modules of the machine, which others may load.
if [[ ! -e /run/systemd/container ]]; then cut -d ' ' -f 1 /proc/modules; fi
section packages
dpkg-query --show --showformat '${binary:Package} ${Version} ${Status}\n'
