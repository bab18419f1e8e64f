"""Datasets as the bytes of a netCDF-4 file.

That format is HDF5, with a dimension scale for each dimension. h5netcdf writes the same layout, but
takes ten times as long over each variable, and a blend has hundreds.
"""

import io
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import h5py
import numpy as np
import xarray as xr
from xarray.conventions import cf_encoder, encode_dataset_coordinates

_PACKED = {"compression": "gzip", "compression_opts": 1, "shuffle": True}
_LEAST_PACKED = 1000
#: By these names, netCDF knows a dimension with no labels, and a variable that is no dimension's.
_UNLABELLED = "This is a netCDF dimension but not a netCDF variable.{:10}"
_NOT_LABELS = "_nc4_non_coord_{}"


def image_of(groups: Mapping[str, xr.Dataset]) -> bytes:
    """A file with each dataset at its path. It is in memory, since a full disk confuses HDF5."""
    buffer = io.BytesIO()
    numbers = count()
    with h5py.File(buffer, "w", track_order=True) as file:
        for path, dataset in groups.items():
            group = file
            for name in filter(None, path.split("/")):
                group = group[name] if name in group else group.create_group(name, track_order=True)
            # Log likelihoods are most of a file that has them, and hardly compress.
            _fill(group, dataset, numbers, pack=not path.endswith("log_likelihood"))
    return buffer.getvalue()


def _fill(group: h5py.Group, dataset: xr.Dataset, numbers: Iterator[int], pack: bool) -> None:
    """Write one dataset. `numbers` count the dimensions of the whole file."""
    variables, attributes = cf_encoder(*encode_dataset_coordinates(dataset.drop_encoding()))
    group.attrs.update(attributes)
    scales = {}
    for dim, size in dataset.sizes.items():
        if dim in variables and variables[dim].dims == (dim,):
            scales[dim] = _created(group, str(dim), variables.pop(dim), pack)
            scales[dim].make_scale(dim)
        else:
            scales[dim] = group.create_dataset(dim, (size,), ">f4", track_order=True)
            scales[dim].make_scale(_UNLABELLED.format(size))
        scales[dim].attrs["_Netcdf4Dimid"] = np.int32(next(numbers))
    for name, variable in variables.items():
        stored = _created(
            group, _NOT_LABELS.format(name) if name in scales else name, variable, pack
        )
        for axis, dim in enumerate(variable.dims):
            stored.dims[axis].attach_scale(scales[dim])


def _created(group: h5py.Group, name: str, variable: xr.Variable, pack: bool) -> Any:
    values = variable.values
    options = _PACKED if pack and values.size > _LEAST_PACKED else {}
    if values.dtype.kind in "OUT":
        values = values.astype(object).astype(h5py.string_dtype())
        options = {}
    stored = group.create_dataset(name, data=values, track_order=True, **options)
    # A NaN needs no fill value in order to be read as one.
    stored.attrs.update({key: v for key, v in variable.attrs.items() if key != "_FillValue"})
    return stored
