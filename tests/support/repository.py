"""A small apt repository in a folder of a sandbox host."""

SOURCE = "deb [trusted=yes] file:/srv/repository ./"

# greeter needs greeter-data, recommends extra, and starts a service as Debian's packages do.
BUILD = r"""
mkdir -p /srv/repository; cd /srv/repository
put() { mkdir -p "$(dirname "$1")"; cat > "$1"; chmod "${2:-644}" "$1"; }
package() {
    printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: none\n%bDescription: test\n' \
        "$1" "$2" | put "$1/DEBIAN/control"
    dpkg-deb -Znone --build "$1" "$1.deb" > /dev/null
    dpkg-deb --field "$1.deb"
    printf 'Filename: ./%s\nSize: %s\n' "$1.deb" "$(stat -c %s "$1.deb")"
    printf 'SHA256: %s\n\n' "$(sha256sum < "$1.deb" | cut -c 1-64)"
}
echo packaged | put greeter/etc/greeter.conf
echo /etc/greeter.conf | put greeter/DEBIAN/conffiles
printf '[Service]\nExecStart=/bin/sleep infinity\n' | put greeter/lib/systemd/system/greeter.service
put greeter/DEBIAN/postinst 755 << 'END'
#!/bin/sh -e
systemctl daemon-reload
deb-systemd-invoke start greeter.service
invoke-rc.d greeter start
systemctl start greeter.service
END
put slow/DEBIAN/postinst 755 << 'END'
#!/bin/sh
if [ -e /tmp/hold ]; then echo $$ > /tmp/held; sleep 600; fi
END
printf '#!/bin/sh\necho no luck >&2; exit 1\n' | put broken/DEBIAN/postinst 755
{
    package greeter 'Depends: greeter-data\nRecommends: extra\n'
    package rival 'Conflicts: strace\n'
    for name in greeter-data extra slow broken; do package $name; done
} > Packages
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*
"""
LISTED = f"{BUILD}\necho '{SOURCE}' > /etc/apt/sources.list\napt-get update -qq"
