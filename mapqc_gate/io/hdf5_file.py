"""A file for h5py to read through, which stops the one kind of damage that makes HDF5 loop for ever.

HDF5 keeps strings in heaps, and walks a heap by the sizes of its entries. Where an unfinished copy has left zeros, it
meets a size of zero and never moves on. No signal can stop it, so each heap is walked here first.
"""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np

_HEAP = b"GCOL\x01"
_HEADER = 16  # bytes, of a heap and of each entry; the second half is the size


class HeapCheckedFile(io.FileIO):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._sound: set[int] = set()

    def readinto(self, buffer: Any) -> int:
        start, view, filled = self.tell(), memoryview(buffer).cast("B"), 0
        while filled < len(view) and (count := super().readinto(view[filled:])):  # one read stops at 2 GB
            filled += count
        if filled >= _HEADER and view[: len(_HEAP)] == _HEAP and start not in self._sound:
            size = int.from_bytes(view[8:_HEADER], "little")
            if start + size > os.fstat(self.fileno()).st_size or not self._can_be_walked(start, size):
                raise OSError("a block of its text is damaged")
            self._sound.add(start)
            self.seek(start + filled)
        return filled

    def _can_be_walked(self, start: int, size: int) -> bool:
        self.seek(start)
        words = np.frombuffer(self.read(size), "<u8", size // 8).astype(np.uint64).data
        place, last = 2, len(words) - 2
        while place <= last:
            if not words[place] & 0xFFFF:  # entry 0 is the free space, which runs to the end
                return words[place + 1] == size - 8 * place
            place += 2 + (words[place + 1] + 7) // 8
        return place <= len(words)
