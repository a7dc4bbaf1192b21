"""Made-up videos, and VidVRD's measures worked out the slow way, on relations that carry their own boxes."""

import json
import random
from itertools import product

CLASSES, PREDICATES = ("dog", "cat"), ("chase", "left", "watch", "play", "bite")
CORNERS = ("xmin", "ymin", "xmax", "ymax")
FRAMES = 24


def made_up(seed, videos=5, most_guesses=150):
    """Annotations, and guesses that stray from them in time and place. Scores tie; the last video has no guess."""
    draw = random.Random(seed).random  # the one method whose sequence Python promises to keep

    def below(limit):
        return int(draw() * limit)

    records, results = [], {}
    for number in range(videos):
        labels = [CLASSES[below(2)] for _ in range(3)]
        homes = [(below(4), below(4)) for _ in labels]
        paths = [[[x + f // 8, y, x + f // 8 + 5 + below(2), y + 5] for f in range(FRAMES)] for x, y in homes]
        relations = []
        for _ in range(4 + below(20)):
            subject, start = below(3), 1 + below(14)
            relations.append((subject, PREDICATES[below(4)], (subject + 1 + below(2)) % 3, start, start + 2 + below(7)))
        keys = ("subject_tid", "predicate", "object_tid", "begin_fid", "end_fid")
        records.append(
            {
                "video_id": f"v{number}",
                "frame_count": FRAMES,
                "width": 16,
                "height": 12,
                "subject/objects": [{"tid": tid, "category": label} for tid, label in enumerate(labels)],
                "trajectories": [
                    [{"tid": tid, "bbox": dict(zip(CORNERS, path[f], strict=True))} for tid, path in enumerate(paths)]
                    for f in range(FRAMES)
                ],
                "relation_instances": [dict(zip(keys, relation, strict=True)) for relation in relations],
            }
        )
        guesses = results[f"v{number}"] = []
        for _ in range((most_guesses, 3, most_guesses // 2)[number % 3]):
            subject, predicate, obj, start, end = relations[below(len(relations))]
            start, end, shift = start - below(2), end + below(3) - 1, below(3)
            predicate = predicate if draw() < 0.3 else PREDICATES[below(5)]
            guesses.append(
                {
                    "triplet": [labels[subject], predicate, labels[obj]],
                    "score": below(40) / 40,
                    "duration": [start, end],
                    "sub_traj": [[x1 + shift, y1, x2 + shift, y2] for x1, y1, x2, y2 in paths[subject][start:end]],
                    "obj_traj": paths[obj][start:end],
                }
            )
    del results[f"v{videos - 1}"]
    return records, results


def write_case(folder, records, results):
    (folder / "test").mkdir(parents=True)
    for record in records:
        (folder / "test" / f"{record['video_id']}.json").write_text(json.dumps(record))
    (folder / "results.json").write_text(json.dumps({"version": "VERSION 1.0", "results": results}))
    return folder / "results.json"


def true_relations(record):
    for entry in record["relation_instances"]:
        ends, span = (entry["subject_tid"], entry["object_tid"]), (entry["begin_fid"], entry["end_fid"])
        subject, obj = (record["subject/objects"][tid]["category"] for tid in ends)
        first, second = ([list(record["trajectories"][f][tid]["bbox"].values()) for f in range(*span)] for tid in ends)
        yield {"triplet": [subject, entry["predicate"], obj], "duration": span, "sub_traj": first, "obj_traj": second}


def voxel_iou(first, second, side):
    a, b = (
        {
            (frame, x, y)
            for frame, (x1, y1, x2, y2) in enumerate(relation[side], start=relation["duration"][0])
            for x, y in product(range(x1, x2 + 1), range(y1, y2 + 1))
        }
        for relation in (first, second)
    )
    return len(a & b) / len(a | b)


def plain_measures(records, results):
    """mAP, recall at 50 and 100, and precision at 1, 5 and 10."""
    precisions, found, tagged = [], [], []
    for record in records:
        truth = list(true_relations(record))
        left, hits, tags = list(truth), [], []
        for guess in sorted(results.get(record["video_id"], []), key=lambda guess: -guess["score"]):
            fits = [
                (min(voxel_iou(guess, true, "sub_traj"), voxel_iou(guess, true, "obj_traj")), -place)
                for place, true in enumerate(left)
                if true["triplet"] == guess["triplet"]
            ]
            hits.append(bool(fits) and max(fits)[0] >= 0.5)
            if hits[-1]:
                left.pop(-max(fits)[1])
            if guess["triplet"] not in tags:
                tags.append(guess["triplet"])
        curve = [sum(hits[:rank]) / rank for rank in range(1, len(hits) + 1)]
        precisions.append(sum(max(curve[rank:]) for rank, hit in enumerate(hits) if hit) / len(truth))
        found.append(hits)
        tagged.append([tag in [true["triplet"] for true in truth] for tag in tags])
    total = sum(len(record["relation_instances"]) for record in records)
    return [
        sum(precisions) / len(records),
        *(sum(sum(hits[:k]) for hits in found) / total for k in (50, 100)),
        *(sum(sum(tags[:k]) / len(tags[:k]) for tags in tagged if tags) / len(records) for k in (1, 5, 10)),
    ]
