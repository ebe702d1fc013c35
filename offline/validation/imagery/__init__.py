"""Sentinel-2 L2A reflectance on a field's pixels: find scenes, read them, keep the clear days."""
