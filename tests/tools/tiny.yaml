# The demo, cut down until every stage takes a second or two.
extends: demo_horl
data: {train_videos: 8, test_videos: 2}
detector: {width: 8, channels: 8, hidden: 32, train: {epochs: 2}}
relations: {spatial_hidden: 16, train: {epochs: 2}}
temporal: {bottleneck: 8, hidden: 8, train: {epochs: 2}}
