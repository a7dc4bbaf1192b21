from collections import Counter

import pytest

from horl_hpc.evaluation.misses import account
from horl_hpc.evaluation.protocols import protocol_named
from horl_hpc.evaluation.verdicts import judge_frame
from tests.evaluation.plain import GROUPED, awkward_case, close, is_hit, ranked, same_box, same_pair, triplets_of


def outcome(truth, true, predicted, frame, name, k):
    offered = ranked(predicted, frame, name)
    top, ends = ranked(predicted, frame, name)[:k], (true.subject, true.object)
    boxes = range(*predicted.box_offsets[frame : frame + 2])
    if any(is_hit(truth, true, predicted, found) for found in top):
        return "hit"
    if not all(any(close(truth.boxes[end], predicted.boxes[box]) for box in boxes) for end in ends):
        return "object not found"
    if not all(any(same_box(truth, end, predicted, box) for box in boxes) for end in ends):
        return "wrong label"
    false = [f for f in top if not any(is_hit(truth, t, predicted, f) for t in triplets_of(truth, frame))]
    scored = any(same_pair(truth, true, predicted, found) for found in triplets_of(predicted, frame))
    withheld = scored and not any(is_hit(truth, true, predicted, found) for found in offered)
    return (
        "wrong predicate" if withheld or any(same_pair(truth, true, predicted, f) for f in false) else "ranked too low"
    )


@pytest.mark.parametrize("name", ["unconstrained", "sttran-with", "vg-with"])
@pytest.mark.parametrize("seed", range(2))
def test_the_account_agrees_with_looking_at_each_relation(seed, name):
    truth, predicted = awkward_case(seed)
    expected = Counter(
        outcome(truth, true, predicted, frame, name, 10)
        for frame in range(len(truth))
        for true in triplets_of(truth, frame)
    )
    assert len(expected) >= 3
    assert Counter(account(truth, predicted, protocol_named(name, GROUPED), 10)) == expected


@pytest.mark.parametrize(("seed", "name"), list(enumerate(["unconstrained", "sttran-with", "vg-with", "trace"])))
def test_verdicts_agree_with_looking_at_each_candidate(seed, name):
    truth, predicted = awkward_case(seed)
    for frame in range(len(truth)):
        top, relations = ranked(predicted, frame, name)[:20], triplets_of(truth, frame)
        expected = [
            (true.predicate, "correct" if any(is_hit(truth, true, predicted, found) for found in top) else "missed")
            for true in relations
        ] + [(f.predicate, "wrong") for f in top if not any(is_hit(truth, true, predicted, f) for true in relations)]
        verdicts = judge_frame(truth.take([frame]), predicted.take([frame]), protocol_named(name, GROUPED), 20)
        assert [(verdict.predicate, verdict.kind) for verdict in verdicts] == expected
