"""Reading and writing files as root, in folders that other users may be able to change."""
