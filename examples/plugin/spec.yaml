name: labels
xattrs:
  /etc/passwd: {user.team: ops}
