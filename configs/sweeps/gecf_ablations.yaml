# GECF whole, and without each of its three parts: horl sweep gecf_vg150 data.root=ROOT --file gecf_ablations
cases:
  - &whole {relations.model: gecf, relations.global_feature: true, relations.attention: true, relations.fusion: dist}
  - {<<: *whole, relations.global_feature: false}
  - {<<: *whole, relations.attention: false}
  - {<<: *whole, relations.fusion: product}
