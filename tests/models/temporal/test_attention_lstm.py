from types import SimpleNamespace

import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence, unpack_sequence
from torch.testing import assert_close

from horl_hpc.models.temporal.attention_lstm import AttentionBiLSTM


def test_states_are_those_of_torchs_bilstm_on_packed_sequences_and_attention_stays_in_its_sequence():
    torch.manual_seed(0)
    lengths = torch.tensor([3, 7, 1, 5])
    batch = SimpleNamespace(
        lengths=lengths,
        longest=7,
        step_sequences=torch.repeat_interleave(lengths),
        step_times=torch.cat([torch.arange(length) for length in lengths]),
    )
    steps, model, stock = torch.randn(16, 6), AttentionBiLSTM(6, 4), nn.LSTM(6, 4, bidirectional=True)
    backwards = {f"{name}_reverse": tensor for name, tensor in model.backwards.state_dict().items()}
    stock.load_state_dict(model.forwards.state_dict() | backwards)

    expected = []
    for states in unpack_sequence(stock(pack_sequence(steps.split(lengths.tolist()), enforce_sorted=False))[0]):
        attention = (model.query(states) @ states.T / 8**0.5).softmax(dim=1)
        expected.append(torch.cat([states, attention @ states], dim=1))
    assert_close(model(steps, batch), torch.cat(expected))


def test_the_lstm_stays_in_float32_under_autocast():
    torch.manual_seed(0)
    times = torch.arange(5)
    batch = SimpleNamespace(lengths=torch.tensor([5]), longest=5, step_sequences=0 * times, step_times=times)
    steps, model = torch.randn(5, 6).bfloat16(), AttentionBiLSTM(6, 4)
    with torch.autocast("cpu", torch.bfloat16):
        states = model(steps, batch)[:, :8]
    assert_close(states, model(steps.float(), batch)[:, :8])
