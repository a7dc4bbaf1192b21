# For relations.model=vg-mapping. To change it, copy it and give the copy as relations.mapping.
# Model-labelled: a language model chose these from the names alone. It is not the thesis's own mapping.

# Each Action Genome class, and the VG150 class that the source model is shown in its place.
objects:
  person: person
  bag: bag
  bed: bed
  blanket: towel
  book: book
  box: box
  broom: pole
  chair: chair
  closet/cabinet: cabinet
  clothes: shirt
  cup/glass/bottle: cup
  dish: plate
  door: door
  doorknob: handle
  doorway: door
  floor: tile
  food: food
  groceries: bag
  laptop: laptop
  light: light
  medicine: bottle
  mirror: window
  paper/notebook: paper
  phone/camera: phone
  picture: sign
  pillow: pillow
  refrigerator: cabinet
  sandwich: food
  shelf: shelf
  shoe: shoe
  sofa/couch: seat
  table: table
  television: screen
  towel: towel
  vacuum: handle
  window: window

# Each Action Genome predicate takes the best score among these VG150 predicates, read from person to object.
# An empty list scores 0.
predicates:
  looking_at: [looking at, watching, using]
  not_looking_at: []
  unsure: []
  # These six say where the object is, so they take the converse: a person on a bed has the bed beneath.
  above: [under]
  beneath: [above, over, "on", sitting on, standing on, lying on, laying on, walking on, riding]
  in_front_of: [behind, at, holding, looking at, watching, using, eating]
  behind: [in front of, against]
  on_the_side_of: [near, along]
  in: [in, walking in]
  carrying: [carrying]
  covered_by: [covered in]
  drinking_from: []
  eating: [eating]
  have_it_on_the_back: []
  holding: [holding, has, with]
  leaning_on: [against]
  lying_on: [lying on, laying on]
  not_contacting: [near, behind, in front of, watching]
  other_relationship: []
  sitting_on: [sitting on, riding]
  standing_on: [standing on, walking on]
  touching: [using, playing]
  twisting: []
  wearing: [wearing, wears]
  wiping: []
  writing_on: []
