"""Links, addresses, routes and policy rules, as plain data over netlink."""
