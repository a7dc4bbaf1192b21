import pickle

import pytest

from horl_hpc.errors import InputError
from horl_hpc.structures.vocabulary import Vocabulary


def test_names_match_in_any_case_unless_that_is_ambiguous():
    vocabulary = Vocabulary(("cup", "Apple", "apple"), ("on",))
    assert [vocabulary.label(name) for name in (" CUP", "Apple", "apple")] == [0, 1, 2]
    with pytest.raises(InputError, match="unknown object class 'APPLE'"):
        vocabulary.label("APPLE")


def test_accents_and_wide_letters_match_and_references_take_the_lists_spelling():
    vocabulary = Vocabulary(("cup", "caf\xe9"), ("on",), {"spatial": ("ON",)}, " Cafe\u0301")
    assert vocabulary == Vocabulary(("cup", "caf\xe9"), ("on",), {"spatial": ("on",)}, "caf\xe9")
    assert vocabulary.label("\uff43\uff55\uff50") == 0


def test_a_vocabulary_that_has_been_used_can_go_to_a_spawned_worker():
    copy = pickle.loads(pickle.dumps(Vocabulary(("cup", "person"), ("on",), subject="person")))
    assert (copy.subject_label, copy.label("CUP")) == (1, 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"predicates": ()}, "there is no predicate"),
        ({"predicates": ("on", "on")}, "the predicate 'on' is listed twice"),
        ({"objects": ("caf\xe9", "cafe\u0301 ")}, "the object class 'caf\xe9' is listed twice"),
        ({"objects": ("person", " ")}, "one object class has no name"),
        ({"subject": "persn"}, "unknown object class 'persn'. Did you mean 'person'"),
        ({"predicate_groups": {"spatial": ("under",)}}, "unknown predicate 'under'"),
    ],
)
def test_an_inconsistent_vocabulary_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        Vocabulary(**{"objects": ("person",), "predicates": ("on",)} | changes)
