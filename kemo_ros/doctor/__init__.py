"""The checks behind `kemo doctor`. Each lists Findings, and none moves anything."""
