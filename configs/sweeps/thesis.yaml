# The thesis's study: horl sweep action_genome_thesis data.root=ROOT --file thesis
# Two detectors and five RelDNs are trained. Every run reports RelDN beside its HORL.
grid:
  temporal.model: [horl-cnn, horl-linear]
cases:
  - &resnet101
    detector.backbone: resnet101
    extract.substitution: null
    relations.train.weight_decay: 0.0001
    relations.prior: true
    relations.backbone: decoupled
    relations.contrastive: [1.0, 0.0, 0.1]
  - {<<: *resnet101, detector.backbone: resnet50, extract.substitution: 0.2, relations.train.weight_decay: 0}
  - {<<: *resnet101, relations.prior: false}
  - {<<: *resnet101, relations.backbone: coupled}
  - {<<: *resnet101, relations.contrastive: [0.0, 0.0, 0.0]}
