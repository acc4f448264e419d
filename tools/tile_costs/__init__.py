"""Measures the tiled products on a GPU, and fits the costs in ops/cl/targets/tiles.cc to that."""
