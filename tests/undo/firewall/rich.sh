# Loads as much as possible of what a firewall can hold, on every back end.
set -uo pipefail
ip link add spare type veth peer name gone
ipset create unused hash:ip
ipset create friends hash:ip
ipset add friends 192.0.2.9

nft -f - <<'END'
table inet rich {
    comment "the office's"
    counter seen { packets 7 bytes 700 }
    quota monthly { over 25 mbytes used 1 mbytes }
    quota spent { over 10 bytes used 10 bytes }
    limit slow { rate 5/second burst 7 packets }
    ct timeout brief { protocol tcp; l3proto ip; policy = { established: 100, close: 4 }; }
    set ranges {
        type ipv4_addr; flags interval; auto-merge; comment "ranges"
        elements = { 10.0.0.0/8, 11.0.0.0-11.0.0.9, 192.0.2.1 comment "one", 240.0.0.0/4 }
    }
    set from_zero { type inet_service; flags interval; elements = { 0-9, 10-19, 65535 } }
    set pairs {
        typeof ip saddr . tcp dport; flags interval
        elements = { 10.0.0.0/8 . 80-90, 10.0.0.0/8 . 100, 192.0.2.1 . 22 }
    }
    set counted { type ipv6_addr; counter; elements = { 2001:db8::1 counter packets 3 bytes 30 } }
    set banned { type ipv4_addr; flags timeout; elements = { 203.0.113.5 timeout 1d } }
    set bans { type ipv4_addr; flags timeout,interval; elements = { 203.0.113.0/25 timeout 1d } }
    set flood { type ipv4_addr; flags dynamic; size 100; }
    map ports { type inet_service : verdict; elements = { 81 : jump web, 82 : drop, * : continue } }
    map tallies { type inet_service : counter; elements = { 83 : "seen" } }
    chain web { comment "web"; ip saddr @ranges counter packets 5 bytes 500 accept; }
    chain input {
        type filter hook input priority 5; policy drop;
        ct state established,related accept
        tcp dport 22 accept comment "ssh"
        iif "gone" accept
        meta l4proto { icmp, ipv6-icmp } accept
        tcp dport { 100-200, 300 } ip saddr != { 10.1.0.0/16, 10.3.0.0/16 } log prefix "x " reject
        tcp dport vmap @ports
        udp dport vmap { 1 : accept, 2 : goto web }
        counter name tcp dport map @tallies
        ip saddr . tcp dport @pairs quota name "monthly" limit name "slow" accept
        ip saddr @banned drop
        tcp dport 84 add @flood { ip saddr limit rate 3/second } accept
        tcp dport 85 meter each { ip saddr limit rate 3/second } accept
        tcp dport 86 quota over 1 bytes used 1 bytes drop
        tcp dport 87 jump { ip saddr { 10.0.0.1, 10.0.0.2 } accept; counter drop; }
        fib saddr . iif oif missing tcp flags & (syn | ack) == syn meta mark set ct mark or 4
    }
    chain out { type nat hook output priority -100; tcp dport 88 dnat ip to 192.0.2.1:80; }
}
table ip asleep {
    flags dormant
    chain input { type filter hook input priority 0; policy drop; }
}
table netdev edge {
    chain in { type filter hook ingress device "spare" priority 0; ip saddr 10.9.9.9 drop; }
    chain both { type filter hook ingress devices = { spare, gone } priority 1; }
}
END

for back_end in nft legacy; do
    for tool in iptables ip6tables; do
        $tool-$back_end-restore --noflush --counters <<'END'
*filter
:INPUT ACCEPT [0:0]
:FORWARD DROP [11:1100]
:RICH - [0:0]
[4:400] -A RICH -p tcp -m multiport --dports 8080,8443 -m comment --comment "a \"b\" -j c" -j ACCEPT
-A RICH -p tcp -m recent --name knock --set
-A RICH -p udp -m hashlimit --hashlimit-above 5/sec --hashlimit-name burst -j DROP
-A RICH -m addrtype --dst-type LOCAL -m limit --limit 3/min -j LOG --log-prefix "rich "
-A RICH -p tcp -j REJECT --reject-with tcp-reset
-A RICH ! -p udp -m conntrack --ctstate NEW -j RETURN
-A FORWARD -i spare -g RICH
COMMIT
*nat
-A POSTROUTING -o spare -j MASQUERADE
-A OUTPUT -p udp --dport 5353 -j REDIRECT --to-ports 53
COMMIT
*mangle
-A FORWARD -p tcp --tcp-flags SYN,RST SYN -j TCPMSS --clamp-mss-to-pmtu
COMMIT
END
    done
    iptables-$back_end -A RICH -m set --match-set friends src -j ACCEPT
done
# A native rule and set beside iptables' own, which neither tool can restore alone.
nft add set ip6 mangle native '{ type ipv6_addr; elements = { 2001:db8::7 }; }'
nft add rule ip6 mangle FORWARD ip6 saddr @native ct state new counter
ebtables-nft -A FORWARD -p IPv4 --ip-src 192.0.2.3 -j DROP
arptables-nft -A INPUT -s 192.0.2.4 -j DROP
