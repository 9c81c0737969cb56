# With no members and no encoder, a recipe is the product's own cascade: see docs/design.md.
