"""A disk that, when the power is cut, is sure to keep only what was synced."""

import os
import stat
from pathlib import Path


class Disk:
    """Watches a folder. Call `fsync` in place of `os.fsync`; all there at the start counts as synced."""

    def __init__(self, top):
        self._top = top
        self._open = {}  # by inode; holding them open keeps their numbers from being reused
        self._synced = {}  # by inode: a file's bytes, or a folder's inodes by name
        for path in (top, *top.rglob("*")):
            inode = self._hold(path)
            self._synced[inode] = self._now(inode)

    def fsync(self, descriptor):
        inode = self._hold(Path(f"/proc/self/fd/{descriptor}"))
        self._synced[inode] = self._now(inode)

    def outcomes(self):
        """What a cut now could leave: no unsynced change to a folder, any one alone, or all of them.

        Each is a set of (path, bytes), with None for a folder. Data that was not synced is always lost.
        """
        folders = [self._hold(path) for path in (self._top, *self._top.rglob("*")) if path.is_dir()]
        now = {inode: self._now(inode) for inode in folders}
        changes = [{}, now]
        for inode, listing in now.items():
            synced = self._synced.get(inode, {})
            changed = (name for name in {*listing, *synced} if listing.get(name) != synced.get(name))
            changes += [{inode: synced | {name: listing.get(name)}} for name in changed]
        return {frozenset(self._walk(folders[0], Path(), self._synced | change)) for change in changes}

    def close(self):
        for descriptor in self._open.values():
            os.close(descriptor)

    def _walk(self, inode, path, state):
        if not self._is_folder(inode):
            yield path, state.get(inode, b"")
            return
        yield path, None
        for name, child in state.get(inode, {}).items():
            # No reader looks at hidden drafts, and each of their states would be one more outcome.
            if child and not name.startswith("."):
                yield from self._walk(child, path / name, state)

    def _hold(self, path):
        if (inode := path.stat().st_ino) not in self._open:
            self._open[inode] = os.open(path, os.O_RDONLY)
        return inode

    def _is_folder(self, inode):
        return stat.S_ISDIR(os.fstat(self._open[inode]).st_mode)

    def _now(self, inode):
        path = Path(f"/proc/self/fd/{self._open[inode]}")
        return (
            {it.name: self._hold(it) for it in path.iterdir()}
            if self._is_folder(inode)
            else path.read_bytes()
        )


def restore(outcome, top):
    for path, content in sorted(outcome, key=lambda entry: entry[0]):
        if content is None:
            (top / path).mkdir()
        else:
            (top / path).write_bytes(content)
