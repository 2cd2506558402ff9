"""What each release saved, and what it gave. `write.py` says how a release adds its files."""
