from dataclasses import replace

import pytest

from horl_hpc.config.names import PROTOCOLS
from horl_hpc.errors import InputError
from horl_hpc.evaluation.protocols import protocol_named
from tests.evaluation.plain import GROUPED, GROUPS
from tests.support import ANIMALS


@pytest.mark.parametrize("name", PROTOCOLS)
def test_just_the_grouped_protocols_need_groups(name):
    assert protocol_named(name.upper().replace("-", "_"), GROUPED).name == name
    if name in ("sttran-with", "sttran-semi"):
        with pytest.raises(InputError, match="predicate_groups lacks attention, spatial, contacting"):
            protocol_named(name, ANIMALS)
    else:
        assert protocol_named(name, ANIMALS).name == name


@pytest.mark.parametrize(("attention", "message"), [(("a",), "'e' in 0"), (("a", "e", "b"), "'b' in 2")])
def test_groups_must_share_out_the_predicates(attention, message):
    with pytest.raises(InputError, match=message):
        protocol_named("sttran-with", replace(GROUPED, predicate_groups=GROUPS | {"attention": attention}))


def test_an_unknown_protocol_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'sttran-with'"):
        protocol_named("stran-with", GROUPED)
