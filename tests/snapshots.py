"""A folder that is prepared once, and that each test then finds as it was left."""

import shutil
from contextlib import chdir


class Snapshot:
    def __init__(self, parent, prepare):
        self._folder, self._copy = parent / "work", parent / "copy"
        self._folder.mkdir()
        with chdir(self._folder):
            prepare()
        self._folder.rename(self._copy)

    def restored(self):
        """The folder, always at the same path, because stores record where their inputs are."""
        shutil.rmtree(self._folder, ignore_errors=True)
        return shutil.copytree(self._copy, self._folder)
