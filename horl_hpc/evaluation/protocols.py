"""The published evaluators, each as a named set of choices. docs/evaluation.md describes them."""

from collections.abc import Callable

from horl_hpc.config.base import choice_name
from horl_hpc.errors import InputError, suggest
from horl_hpc.evaluation.selection import UNCONSTRAINED, Protocol, Quota
from horl_hpc.structures.vocabulary import Vocabulary

STTRAN_GROUPS = ("attention", "spatial", "contacting")


def protocol_named(name: str, vocabulary: Vocabulary) -> Protocol:
    name = choice_name(name)
    everything = tuple(range(len(vocabulary.predicates)))

    def sttran_with() -> Protocol:
        return Protocol(name, tuple(Quota(group, best=1) for group in _groups(name, vocabulary)))

    def sttran_semi() -> Protocol:
        attention, *others = _groups(name, vocabulary)
        return Protocol(name, (Quota(attention, best=1), *(Quota(group, above=0.9) for group in others)))

    protocols: dict[str, Callable[[], Protocol]] = {
        "unconstrained": lambda: UNCONSTRAINED,
        "sttran-with": sttran_with,
        "sttran-semi": sttran_semi,
        "sttran-no": lambda: Protocol(name, per_frame=100),
        "trace": lambda: Protocol(name, (Quota(everything, best=7),), per_frame=100, pooled=True),
        "vg-with": lambda: Protocol(name, (Quota(everything, best=1),), mean_per_image=True),
        "vg-no": lambda: Protocol(name, per_frame=100, mean_per_image=True),
    }
    if name not in protocols:
        raise InputError(f"unknown protocol {name!r}. {suggest(name, protocols)}")
    return protocols[name]()


def _groups(name: str, vocabulary: Vocabulary) -> list[tuple[int, ...]]:
    if lacking := [group for group in STTRAN_GROUPS if not vocabulary.predicate_groups.get(group)]:
        raise InputError(
            f"the protocol {name} picks predicates by group, but the vocabulary's predicate_groups lacks "
            f"{', '.join(lacking)}. Choose a protocol without groups, such as vg-with or unconstrained, or add them."
        )
    groups = [tuple(sorted(set(map(vocabulary.predicate, vocabulary.predicate_groups[g])))) for g in STTRAN_GROUPS]
    for label, predicate in enumerate(vocabulary.predicates):
        if (count := sum(label in group for group in groups)) != 1:
            raise InputError(
                f"the protocol {name} needs each predicate in one of {', '.join(STTRAN_GROUPS)}, but the "
                f"vocabulary has {predicate!r} in {count} of them. Correct its predicate_groups."
            )
    return groups
