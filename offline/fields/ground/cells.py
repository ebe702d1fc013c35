"""The lattice of `stream.fields.lattice`."""

from ....stream.fields.lattice import COARSE as COARSE
from ....stream.fields.lattice import FINE as FINE
from ....stream.fields.lattice import Keys as Keys
