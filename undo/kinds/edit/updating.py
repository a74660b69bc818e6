"""Changes a file that other programs may be writing to, and loses none of their writes.

A quiet file is replaced by a rename, so that it is wholly old or wholly new even to a power cut.
One that is busy, or that has other references, is changed in place while others are held back.
"""

import errno
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress

from hostundo.undo.kinds.edit.shared_file import SharedFile
from hostundo.undo.kinds.files import in_place, intents, staging, writing
from hostundo.undo.kinds.files.exclusion import has_writers, leased, opens_held_back, writers_paused
from hostundo.undo.kinds.files.reading import file_chunks, same_path, still_as_read
from hostundo.undo.kinds.files.references import References
from hostundo.undo.model import EXPECTED, Contents, HostundoError, State, Step
from hostundo.undo.store import rescue
from hostundo.undo.system import disk, libc
from hostundo.undo.system.folders import ancestors, make_parents, opened, parent_of

ATTEMPTS = 20
PATIENCE = 0.5  # seconds, for a program that is closing the file
GRACE = 0.02  # seconds, for one that has read the file and is about to replace it
_NOREPLACE, _EXCHANGE = 1, 2

# The state that a file is to have. It is told whether the file can be removed.
Edited = Callable[[SharedFile, bool], State]


class Update:
    def __init__(
        self, planned: SharedFile, edited: Edited, step: Step, contents: Contents, refs: References
    ) -> None:
        self.path, self.edited, self.step = planned.path, edited, step
        self.contents, self.references = contents, refs
        self.temporary = staging.temporary(self.path)
        self.busy = not still_as_read(self.path, planned.state)

    def run(self) -> None:
        for _ in range(ATTEMPTS):
            with suppress(HostundoError):  # below a link, where it would not have been made
                staging.remove_temporary(self.path)
            try:
                if self._attempt():
                    if os.path.lexists(self.temporary):  # the old file, which must not stay unseen
                        staging.remove_temporary(self.path)
                    return
            except FileNotFoundError:
                pass  # others have just moved it away
            finally:
                with suppress(*EXPECTED):
                    staging.remove_temporary(self.path)
            self.busy = True
        raise HostundoError("another program keeps replacing it", fix="stop that, and try again")

    def _attempt(self) -> bool:
        """Try the update once. False means that others wrote first, and we changed nothing."""
        shared = SharedFile.on_host(self.path, self.contents)
        if shared.is_replaced or shared.path != self.path:
            raise HostundoError("it was replaced after it was read", fix="try again")
        if shared.state["type"] == "absent":
            target = self.edited(shared, True)
            return target["type"] == "absent" or self._create(shared, target)
        with opened(self.path) as reader:
            written = has_writers(reader)
            removable = not (written or self.references.is_mount_point(self.path))
        target = self.edited(shared, removable)
        if same_path(shared.state, target) and not intents.is_pending(self.path):
            disk.sync([self.path, os.path.dirname(self.path)])  # a killed run may not have
            return True
        if target["type"] == "absent":
            return self._remove(shared)
        if "inode" in shared.state:
            stays = self.references.must_stay(self.path, shared.state, target)
        else:
            stays = written or self.busy or self.references.must_stay(self.path, {}, target)
        return self._in_place() if stays else self._swap(shared, target)

    def _stage(self, shared: SharedFile, target: State) -> staging.Write:
        write = staging.Write(self.path, shared.state, dict(target), self.step)
        writing.stage_file(write, self.contents)
        disk.sync([self.temporary])
        return write

    def _create(self, shared: SharedFile, target: State) -> bool:
        make_parents(self.path)
        write = self._stage(shared, target)
        try:
            _rename(self.temporary, self.path, _NOREPLACE)
        except FileExistsError:
            return False
        writing.label([write])
        disk.sync(["/", *ancestors(self.path)])
        return True

    def _remove(self, shared: SharedFile) -> bool:
        """Remove the file. It is moved aside first, so that a late write can still be seen."""
        _rename(self.path, self.temporary, 0)
        disk.sync([os.path.dirname(self.path)])
        if self._displaced_is_closed() and still_as_read(self.temporary, shared.state):
            return True
        try:
            _rename(self.temporary, self.path, _NOREPLACE)
        except FileExistsError:
            self._rescue_displaced()
        return False

    def _in_place(self) -> bool:
        with in_place.held(self.path) as descriptor:
            if os.fstat(descriptor).st_nlink > 1:  # it may not be the file that was judged
                shared = SharedFile.of_open(self.path, descriptor, self.contents)
                if not self.references.must_stay(self.path, shared.state, shared.state):
                    return False
            with ExitStack() as stack:
                shared = SharedFile.of_open(self.path, descriptor, self.contents)
                target = self.edited(shared, False)
                if not self._bytes(target).startswith(self._bytes(shared.state)):
                    # An append needs neither of these.
                    stack.enter_context(opens_held_back(descriptor) if self.busy else nullcontext())
                    stack.enter_context(writers_paused(descriptor))
                    shared = SharedFile.of_open(self.path, descriptor, self.contents)
                    target = self.edited(shared, False)
                content = [self._bytes(target)]
                in_place.rewrite(self.path, descriptor, content, target, shared.state["size"])
            written = os.fstat(descriptor)
            keeper = os.dup(descriptor)  # so that its inode number is not used again meanwhile
        try:
            time.sleep(GRACE if self.busy else 0)
            return os.path.samestat(written, os.lstat(self.path))
        finally:
            os.close(keeper)

    def _bytes(self, state: State) -> bytes:
        return self.contents.read(state["content"])

    def _swap(self, shared: SharedFile, target: State) -> bool:
        """The two files change places, so that the old one can be checked for late writes."""
        self._stage(shared, target)
        withdrawn = None
        # Whoever opens the new file waits until it has those writes too.
        with opened(self.temporary, os.O_RDWR) as new, leased(new):
            if not still_as_read(self.path, shared.state):
                return False
            _rename(self.temporary, self.path, _EXCHANGE)
            try:
                shared = self._take_in_late_writes(new, shared)
            except EXPECTED:
                _rename(self.temporary, self.path, _EXCHANGE)
                intents.drop(self.path)
                withdrawn = os.pread(new, os.fstat(new).st_size, 0)
        if withdrawn is not None:
            self._pass_on_writes(withdrawn)
            return False
        disk.sync([os.path.dirname(self.path)])
        if os.path.lexists(self.temporary) and not still_as_read(self.temporary, shared.state):
            self._rescue_displaced()
        return True

    def _take_in_late_writes(self, new: int, shared: SharedFile) -> SharedFile:
        if not os.path.lexists(self.temporary):
            return shared
        if not self._displaced_is_closed():
            raise HostundoError("it has just been opened, or replaced by something else")
        if not still_as_read(self.temporary, shared.state):
            shared = SharedFile.on_host(self.temporary, self.contents)._replace(path=self.path)
            target = self.edited(shared, False)
            in_place.rewrite(self.path, new, [self._bytes(target)], target)
        return shared

    def _pass_on_writes(self, ours: bytes) -> None:
        """Those who were waiting to open our file get it even though it has been taken back."""
        is_closed = self._displaced_is_closed()
        found = b"".join(file_chunks(self.temporary))
        if is_closed and found.startswith(ours):
            with suppress(*EXPECTED):
                if appended := found[len(ours) :]:
                    with opened(self.path, os.O_WRONLY | os.O_APPEND) as descriptor:
                        in_place.append(descriptor, [appended])
                        os.fsync(descriptor)
                return
        try:  # a link also keeps what is yet to be written, but cannot cross filesystems
            os.link(self.temporary, place := rescue.place_for(self.path), follow_symlinks=False)
            self.step.rescued.append(rescue.secure(place))
        except OSError:
            self._rescue_displaced()

    def _displaced_is_closed(self) -> bool:
        if os.path.islink(self.temporary) or not os.path.isfile(self.temporary):
            return False
        with opened(self.temporary) as reader:
            return not has_writers(reader, PATIENCE)

    def _rescue_displaced(self) -> None:
        self.step.rescued.append(rescue.keep_chunks(self.path, file_chunks(self.temporary)))


def _rename(source: str, destination: str, flags: int) -> None:
    """Rename within one folder, with the flags of renameat2(2)."""
    old, new = (os.fsencode(os.path.basename(path)) for path in (source, destination))
    with parent_of(destination) as parent:
        try:
            libc.call("renameat2", parent, old, parent, new, flags)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            os.rename(old, new, src_dir_fd=parent, dst_dir_fd=parent)  # NFS takes no flags
