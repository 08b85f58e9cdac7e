"""The parts of git_host.py: the repositories, and one file for each host's API."""
