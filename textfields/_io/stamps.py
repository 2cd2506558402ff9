"""A file's stamp: its size, modification time, change time and inode. Any write gives a new one."""

import os
import sys

if sys.platform == "win32":
    import ctypes
    import msvcrt

    _KERNEL32 = ctypes.WinDLL("kernel32")
    _FILE_BASIC_INFO = 0  # the times of creation, access, write and change, then the attributes
    _UNIX_EPOCH = 116_444_736_000_000_000  # Windows counts from 1601, in units of 100 ns

    def stamp_file(file: str | os.PathLike[str] | int) -> list[int]:
        """The stamp of the file with this path or descriptor.

        On Windows `st_ctime` is the creation time, which would miss an edit that keeps the size and
        restores the modification time. NTFS has a change time, which Python does not expose.
        """
        with open(file, "rb", buffering=0, closefd=not isinstance(file, int)) as opened:
            status, info = os.fstat(opened.fileno()), (ctypes.c_int64 * 5)()
            known = _KERNEL32.GetFileInformationByHandleEx(
                ctypes.c_void_p(msvcrt.get_osfhandle(opened.fileno())),
                _FILE_BASIC_INFO,
                info,
                ctypes.sizeof(info),
            )
        changed = (info[3] - _UNIX_EPOCH) * 100 if known and info[3] else status.st_mtime_ns
        return [status.st_size, status.st_mtime_ns, changed, status.st_ino]

else:

    def stamp_file(file: str | os.PathLike[str] | int) -> list[int]:
        """The stamp of the file with this path or descriptor."""
        status = os.stat(file)
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
