"""What the tests of a folder of maps share."""

import json
import os
import shutil
from contextlib import suppress

import pytest
import shapely
from yieldstream import offline

from tests.logs import log, track

SMALL = {"across": 40, "along": 60}


def finalize(inputs, out, protocol="G1.5", **options):
    quick = {"report": False, "format": "parquet", "jobs": 1}
    return offline.finalize(inputs, out, protocol, **quick | options)


def by_name(summary, key):
    return {field["name"]: field[key] for field in summary["fields"]}


def box(west_m, south_m, east_m, north_m):
    """A rectangle in the metres of `tests.logs`."""
    corners = log(track([west_m, east_m], [south_m, north_m]))
    return shapely.box(corners.lon[0], corners.lat[0], corners.lon[1], corners.lat[1])


def write_features(path, *features):
    """Each feature is a shape and its properties."""
    path.parent.mkdir(exist_ok=True)
    listed = [
        {"type": "Feature", "properties": properties, "geometry": shape.__geo_interface__}
        for shape, properties in features
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": listed}))
    return path


def delete_hidden(folder):
    for path in sorted(folder.rglob(".*"), reverse=True):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


class _Killed(BaseException):
    pass


def kill_before_rename(number, folder, action):
    """Leave `folder` as a kill before that rename would. Tells whether it came to that rename."""
    renames, frozen = [], folder.with_name("frozen")

    def dying(rename):
        def instead(*paths):
            if len(renames) == number:
                if not frozen.exists():
                    shutil.copytree(folder, frozen)
                raise _Killed
            renames.append(rename(*paths))

        return instead

    with pytest.MonkeyPatch.context() as patch, suppress(_Killed):
        for name in ("replace", "rename"):
            patch.setattr(os, name, dying(getattr(os, name)))
        action()
    if not frozen.exists():
        return False
    # A real kill runs no clean-up, so the clean-up is undone.
    shutil.rmtree(folder, ignore_errors=True)
    frozen.rename(folder)
    return True
