"""Look for words and token ids in every byte under a `data_dir`, compressed or not."""

import struct
import subprocess
import sys

import pyarrow as pa

_ZSTD = b"\x28\xb5\x2f\xfd"
_READ = "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read())"


def traces(data_dir, text, ids=()):
    """The names of the files that hold the text, or the ids as JSON or as Arrow lays them out."""
    needles = [text.encode()]
    if ids:
        needles += [",".join(map(str, ids)).encode(), struct.pack(f"<{len(ids)}i", *ids)]
    files = [path for path in data_dir.rglob("*") if path.is_file()]
    return sorted(
        path.name for path in files if any(needle in part for part in _unpacked(path) for needle in needles)
    )


def _unpacked(path):
    """The file, and each zstd frame in it, whether or not Arrow would show all of that as rows."""
    if path.name.endswith((".sqlite", ".sqlite-shm")):  # closing these here would drop SQLite's locks
        content = subprocess.check_output([sys.executable, "-IS", "-c", _READ, path])
    else:
        content = path.read_bytes()
    yield content
    at = content.find(_ZSTD)
    while at >= 8:
        (size,) = struct.unpack_from("<q", content, at - 8)
        if size > 0:
            yield pa.decompress(content[at : _frame_end(content, at)], size, "zstd", asbytes=True)
        at = content.find(_ZSTD, at + 1)


def _frame_end(content, at):
    """As RFC 8878 lays a frame out, with no dictionary and no checksum."""
    flags = content[at + 4]
    single_segment = flags >> 5 & 1
    at += 5 + (not single_segment) + (single_segment, 2, 4, 8)[flags >> 6]
    while True:
        block = int.from_bytes(content[at : at + 3], "little")
        at += 3 + (1 if block >> 1 & 3 == 1 else block >> 3)
        if block & 1:
            return at
