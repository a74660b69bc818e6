"""What decides the next login: who has logged in, and what sshd and sudo make of their files."""
