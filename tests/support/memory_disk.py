"""A disk in memory, with as much of `open` and `os` as the engine uses. It calls neither."""

import errno
import io
import os
import posixpath
from types import SimpleNamespace


class OutOfBounds(BaseException):
    """The engine wants something that has no stand-in. No `except Exception` can hide that."""


class StandIn(SimpleNamespace):
    """A module that has only what it is given. The rest can be imported, but not called."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)

        def refuse(*_, **__):
            raise OutOfBounds(f"{self.__name__}.{name} has no stand-in in memory")

        return refuse


class File:
    def __init__(self, data=b""):
        self.data = self.synced = data


class Disk:
    """`tick(path, needs_space)` is called before each change, and may raise to prevent it.

    A power cut loses the bytes that were not synced. Names are taken to be synced at once.
    """

    def __init__(self, tick, folders):
        self.tick = tick
        self.files = {}
        self.folders = {"/"}
        self._opened = []  # the path and file of each descriptor
        for folder in folders:
            while folder not in self.folders:
                self.folders.add(folder)
                folder = posixpath.dirname(folder)

    def cut_power(self):
        for file in self.files.values():
            file.data = file.synced

    def listing(self):
        return {**dict.fromkeys(self.folders), **{p: f.data for p, f in self.files.items()}}

    def exists(self, path):
        return path in self.files or path in self.folders

    def isdir(self, path):
        return path in self.folders

    def isfile(self, path):
        return path in self.files

    def getsize(self, path):
        return len(self.files[path].data)

    def listdir(self, folder):
        names = (path.rpartition("/") for path in (*self.folders, *self.files))
        return sorted(name for above, _, name in names if above == folder)

    def walk(self, folder, topdown):
        assert not topdown
        names = self.listdir(folder)
        folders = [name for name in names if f"{folder}/{name}" in self.folders]
        for name in folders:
            yield from self.walk(f"{folder}/{name}", topdown)
        yield folder, folders, [name for name in names if name not in folders]

    def mkdir(self, path, mode=0):
        if self.exists(path):
            raise _error(errno.EEXIST, path)
        self.tick(path, True)
        self.folders.add(path)

    def makedirs(self, path, mode=0, exist_ok=False):
        if not (exist_ok and path in self.folders):
            self.makedirs(posixpath.dirname(path), exist_ok=True)
            self.mkdir(path)

    def mkdtemp(self, prefix, dir):
        self.mkdir(path := f"{dir}/{len(self.listdir(dir))}")
        return path

    def rmdir(self, path):
        self._require(path)
        if self.listdir(path):
            raise _error(errno.ENOTEMPTY, path)
        self.tick(path, False)
        self.folders.remove(path)

    def unlink(self, path):
        self._require(path)
        self.tick(path, False)
        del self.files[path]

    def rename(self, old, new):
        self._require(old)
        self.tick(new, False)
        self.files[new] = self.files.pop(old)

    def link(self, source, name, dst_dir_fd):
        """The source is an unnamed file, as /proc/self/fd/N."""
        self.tick(path := f"{self._opened[dst_dir_fd][0]}/{name}", True)
        self.files[path] = self._opened[int(posixpath.basename(source))][1]

    def truncate(self, path, length):
        self.tick(path, False)
        self.files[path].data = self.files[path].data[:length]

    def stat(self, path):
        if isinstance(path, str):
            self._require(path)
        mode = 0o040700 if path in self.folders else 0o100600
        return SimpleNamespace(st_mode=mode, st_dev=1, st_ctime_ns=0, st_mtime_ns=0)

    def fsync(self, descriptor):
        path, file = self._opened[descriptor]
        if file and file.synced != file.data:
            self.tick(path, False)
            file.synced = file.data

    def descriptor(self, path, flags, mode=0):
        if flags & os.O_CREAT and path not in self.files:
            self._require(posixpath.dirname(path))
            self.tick(path, True)
            self.files[path] = File()
        self._require(path)
        if flags & os.O_TRUNC and self.files[path].data:
            self.truncate(path, 0)
        unnamed = flags & os.O_TMPFILE == os.O_TMPFILE
        self._opened.append((path, File() if unnamed else self.files.get(path)))
        return len(self._opened) - 1

    def open(self, path, mode="r", opener=None):
        if mode in ("r", "rb"):
            self._require(path)
            data = self.files[path].data
            return io.BytesIO(data) if mode == "rb" else io.StringIO(data.decode())
        if isinstance(path, str):
            path = self.descriptor(path, os.O_CREAT | (os.O_TRUNC if mode == "wb" else 0))
        return _Writer(self, path, *self._opened[path], at_end=mode == "ab")

    def _require(self, path):
        if path not in self.files and path not in self.folders:
            raise _error(errno.ENOENT, path)


class _Writer:
    def __init__(self, disk, descriptor, path, file, at_end):
        self._disk, self._descriptor, self._path, self._file = disk, descriptor, path, file
        self._appends = at_end

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def write(self, data):
        """What is appended goes a line at a time, and a fault leaves half a line."""
        file, data = self._file, bytes(data)
        if not self._appends:
            self._disk.tick(self._path, len(data) > len(file.data))
            file.data, self._appends = data + file.data[len(data) :], True
            return
        for line in data.splitlines(keepends=True):
            self._disk.tick(self._path, True)
            file.data += line[: len(line) // 2]
            self._disk.tick(self._path, True)
            file.data += line[len(line) // 2 :]

    def writelines(self, chunks):
        self.write(b"".join(chunks))

    def truncate(self, length):
        self._disk.truncate(self._path, length)

    def tell(self):
        return len(self._file.data)

    def fileno(self):
        return self._descriptor

    def flush(self):
        pass


def _error(number, path):
    return OSError(number, os.strerror(number), path)


def os_module(current):
    """A stand-in for `os`, which acts on the disk that `current()` gives."""

    def on_disk(name):
        return lambda *arguments, **options: getattr(current(), name)(*arguments, **options)

    def on_disks(names):
        return {name: on_disk(name) for name in names.split()}

    path = StandIn(
        __name__="os.path",
        **on_disks("exists isdir isfile getsize"),
        **{name: getattr(posixpath, name) for name in ("basename", "dirname", "join", "split")},
        lexists=on_disk("exists"),
        islink=lambda _: False,
        realpath=lambda path: path,
        samestat=lambda *_: True,
    )
    ignored = ("chmod", "close", "fchmod", "posix_fadvise", "posix_fallocate", "umask")
    room = SimpleNamespace(f_bfree=1 << 20, f_frsize=4096, f_blocks=0, f_files=0)
    return StandIn(
        __name__="os",
        **{name: value for name, value in vars(os).items() if name.isupper()},
        **on_disks("fsync link listdir makedirs mkdir rename rmdir stat truncate unlink walk"),
        **dict.fromkeys(ignored, lambda *_: None),
        path=path,
        environ={},
        open=on_disk("descriptor"),
        fstat=on_disk("stat"),
        lstat=on_disk("stat"),
        access=lambda path, _: current().exists(path),
        statvfs=lambda _: room,
        geteuid=lambda: 0,
        urandom=os.urandom,
    )
