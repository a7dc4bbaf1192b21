# Action Genome as STTran and its successors score it. Their PredCls keeps the small boxes; SGCls and SGDet do not.
extends: action_genome

data:
  min_frames: 3

detector:
  backbone: resnet101

evaluate:
  protocols: [sttran-with, sttran-semi, sttran-no]
  k: [10, 20, 50, 100]
  min_box_side: {sgcls: 16, sgdet: 16}
