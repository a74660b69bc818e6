"""What docs/undo.md says that a host becomes. It has no log, plan or steps, and no faults."""

from copy import copy

from tests.histories.memory_host import CAUSE, EFFECTS, FILES, SETTINGS, untouched


class Model:
    """Each method returns a new model, so that an earlier one can be gone back to."""

    def __init__(self):
        self.specs = {}  # by name, then by resource: the fields that are wanted
        self.files = {name: untouched(0)[name] for name in FILES}
        self.original = {}  # of each file that we have written
        self.left = {}  # as we last wrote it
        self.before_apply = None  # the model that a rollback leads to
        self.written = ()  # the files that the last apply wrote

    def wanted(self, resource):
        specs = self.specs.values()
        return {field: value for spec in specs for field, value in spec.get(resource, {}).items()}

    def expected(self, boot):
        """The state of each resource, but for those of which nothing is promised."""
        states = {
            name: {field: self.wanted(name).get(field, value) for field, value in state.items()}
            for name, state in untouched(boot).items()
        }
        for name in EFFECTS:
            if self.wanted(CAUSE) and not self.wanted(name):
                del states[name]
        return {**states, **self.files}

    def needs_boot_unit(self):
        return any(map(self.wanted, SETTINGS))

    def conflicts(self, name, spec):
        return any(
            other.get(resource, {}).get(field, value) != value
            for other_name, other in self.specs.items()
            if other_name != name
            for resource, fields in spec.items()
            for field, value in fields.items()
        )

    def edit(self, file, state):
        return self._with(files={**self.files, file: state})

    def apply(self, name, spec):
        new = self._converge({**self.specs, name: spec}, name)
        written = [file for file in FILES if new.files[file] != self.files[file]]
        return new._with(before_apply=self, written=written)

    def reset(self, name=None):
        kept = {other: spec for other, spec in self.specs.items() if name not in (None, other)}
        return self._converge(kept, name).without_rollback()

    def rollback(self):
        if not (before := self.before_apply):
            return self
        files = {**self.files, **{file: before.files[file] for file in self.written}}
        return before._with(files=files).without_rollback()

    def without_rollback(self):
        return self._with(before_apply=None, written=())

    def keeping_rollback_of(self, other):
        return self._with(before_apply=other.before_apply, written=other.written)

    def _converge(self, specs, name):
        new = self._with(
            specs=specs, files={**self.files}, original={**self.original}, left={**self.left}
        )
        for file, now in self.files.items():
            was, wanted = self.wanted(file), new.wanted(file)
            original = self.original.get(file, now)
            if not wanted:
                # What we left as we found it is not ours to take back, whatever it has become.
                if new.left.pop(file, original) != new.original.pop(file, original):
                    new.files[file] = original
            elif file in specs.get(name, {}) or wanted != was:
                target = {**now, **{field: original[field] for field in was}, **wanted}
                if target != now:
                    new.original[file] = original
                    new.files[file] = new.left[file] = target
        return new

    def _with(self, **changes):
        new = copy(self)
        vars(new).update(changes)
        return new
