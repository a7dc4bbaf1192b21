import torch
from torch.testing import assert_close

from tests.models.relations.support import CROWDED, read_left_to_right, trained


def through(context, boxes):
    for layer in context.layers:
        gate, carried = layer.highway(boxes).chunk(2, dim=1)
        boxes = gate.sigmoid() * read_left_to_right(layer.lstm, boxes) + (1 - gate.sigmoid()) * carried
    return boxes


def test_logits_follow_the_equations_for_one_frame():
    model = trained("motifs", False, prior=False)
    boxes, pairs = model.encode(CROWDED, None, None)
    labelled = torch.cat([model.edge_words(CROWDED.labels), through(model.object_context, boxes)], dim=1)
    roles = model.roles(through(model.edge_context, labelled)).view(len(boxes), 2, -1)
    for logits, (subject, obj), pair in zip(model(CROWDED, None), CROWDED.pairs, pairs, strict=True):
        assert_close(logits, model.classify(roles[subject, 0] * roles[obj, 1] * pair))
