"""Numba's cache of compiled code, made safe against damaged files and failed writes."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile


def _seal(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _is_whole(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    length = len(_seal(b""))
    return content[-length:] == _seal(content[:-length])


class _SealedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Each file ends in a hash of the rest, which `pickle` ignores. Garbled code could load, and then crash.

    A file whose hash is wrong counts as missing, and so is written again.
    """

    @contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        yield (buffer := io.BytesIO())
        with super()._open_for_write(path) as file:
            file.write(buffer.getvalue() + _seal(buffer.getvalue()))

    def _load_index(self) -> Any:
        return super()._load_index() if _is_whole(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_whole(self._data_path(name)) else None


class Cache(FunctionCache):  # type: ignore[misc]
    """The stored code of one function. Making it raises RuntimeError if no folder is writable."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _SealedFiles(self.cache_path, self._impl.filename_base, stamp)

    def has_code(self) -> bool:
        return _is_whole(self._cache_file._index_path)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, which is slow. A kernel calls none of it."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(OSError):  # Such as a full disk. The next process compiles for itself.
            super().save_overload(signature, code)
