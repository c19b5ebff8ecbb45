"""The peers, run as `python -m harness.peers`. Only the process that is timed imports one."""
