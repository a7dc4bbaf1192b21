"""The names of a data set's object classes and predicates."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

from horl_hpc.errors import InputError, suggest


@dataclass(frozen=True)
class Vocabulary:
    """Labels are positions in these lists. Neither has a background entry."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}  # a misspelt "subject" would silently change the task

    objects: tuple[str, ...]
    predicates: tuple[str, ...]
    predicate_groups: dict[str, tuple[str, ...]] = field(default_factory=dict)
    subject: str | None = None  # if set, every pair runs from this class to another one

    def __post_init__(self) -> None:
        for kind, names in (("object class", self.objects), ("predicate", self.predicates)):
            if not names:
                raise InputError(f"there is no {kind}. List at least one.")
            if len(set(names)) < len(names):
                repeated = next(name for name in names if names.count(name) > 1)
                raise InputError(f"the {kind} {repeated!r} is listed twice. Remove one.")
        if self.subject is not None:
            self.label(self.subject)
        for members in self.predicate_groups.values():
            for name in members:
                self.predicate(name)

    @property
    def subject_label(self) -> int | None:
        return None if self.subject is None else self.label(self.subject)

    def label(self, name: str) -> int:
        return self._labels[name]

    def predicate(self, name: str) -> int:
        return self._predicates[name]

    def predicates_named(self, names: Iterable[str]) -> list[int]:
        positions = self._predicates
        return [positions[name] for name in names]

    @cached_property
    def _labels(self) -> "_Positions":
        return _Positions("object class", self.objects)

    @cached_property
    def _predicates(self) -> "_Positions":
        return _Positions("predicate", self.predicates)


class _Positions(dict[str, int]):
    """Finds a name in any letter case, unless that makes it ambiguous."""

    def __init__(self, kind: str, names: Iterable[str]) -> None:
        self.kind, self.names = kind, list(names)
        super().__init__((name, position) for position, name in enumerate(self.names))

    def __missing__(self, name: str) -> int:
        alike = [known for known in self.names if known.casefold() == name.strip().casefold()]
        if len(alike) != 1:
            raise InputError(f"unknown {self.kind} {name!r}. {suggest(name, alike or self.names)}")
        return self.setdefault(name, self[alike[0]])
