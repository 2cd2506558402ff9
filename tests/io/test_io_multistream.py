import bz2
import lzma

import pytest

from textfields import DataError, Vectors, read_lines

FIRST, SECOND = b"a 1\nb 2\n", b"".join(b"w%d 3\n" % n for n in range(50))
ROWS = (FIRST + SECOND).decode().splitlines()


@pytest.mark.parametrize("pack", [lzma.compress, bz2.compress])
@pytest.mark.parametrize("padding", [0, 4, 300_000])
@pytest.mark.parametrize("end", [b"", b"\n", bytes(8)])
def test_every_stream_is_read(tmp_path, pack, padding, end):
    (path := tmp_path / "file").write_bytes(
        pack(FIRST) + bytes(padding) + pack(b"") + pack(SECOND) + end
    )
    assert list(read_lines(path)) == ROWS
    assert len(Vectors.read(path)) == len(ROWS)


@pytest.mark.parametrize("pack", [lzma.compress, bz2.compress])
def test_damage_near_the_start_of_a_later_stream_is_an_error(tmp_path, pack):
    second, path = pack(SECOND), tmp_path / "file"
    flipped = [second[:at] + bytes([second[at] ^ 0x55]) + second[at + 1 :] for at in range(14)]
    for damaged in [*flipped, bytes(16) + second[16:], second[:2], second[:20]]:
        path.write_bytes(pack(FIRST) + damaged)
        for read in (read_lines, Vectors.read):
            with pytest.raises(DataError, match="damaged or cut short"):
                read(path)
