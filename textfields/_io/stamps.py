"""A file's stamp: its size, modification time, change time and inode. Any write gives a new one."""

import os
import sys

if sys.platform == "win32":
    import ctypes
    import msvcrt

    _KERNEL32 = ctypes.WinDLL("kernel32")
    _FILE_BASIC_INFO = 0  # the times of creation, access, write and change, then the attributes
    _FileBasicInfo = ctypes.c_int64 * 5
    _UNIX_EPOCH = 116_444_736_000_000_000  # Windows counts from 1601, in units of 100 ns

    def stamp_handle(handle: int) -> list[int]:
        """The stamp of an open file.

        On Windows `st_ctime` is the creation time, which would miss an edit that keeps the size and
        restores the modification time. NTFS has a change time, which Python does not expose.
        """
        status, info = os.fstat(handle), _FileBasicInfo()
        known = _KERNEL32.GetFileInformationByHandleEx(
            ctypes.c_void_p(msvcrt.get_osfhandle(handle)),
            _FILE_BASIC_INFO,
            info,
            ctypes.sizeof(info),
        )
        changed = (info[3] - _UNIX_EPOCH) * 100 if known and info[3] else status.st_mtime_ns
        return [status.st_size, status.st_mtime_ns, changed, status.st_ino]

    def stamp_path(path: str, status: os.stat_result) -> list[int]:
        """The stamp of the regular file at `path`, for which `os.stat` gave `status`."""
        with open(path, "rb", buffering=0) as file:
            return stamp_handle(file.fileno())

else:

    def stamp_handle(handle: int) -> list[int]:
        """The stamp of an open file."""
        return stamp_path("", os.fstat(handle))

    def stamp_path(path: str, status: os.stat_result) -> list[int]:
        """The stamp of the regular file at `path`, for which `os.stat` gave `status`."""
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
