"""The parts of a shared file that can be ours. Each edits text, and leaves every other byte."""
