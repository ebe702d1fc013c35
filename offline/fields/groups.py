"""Statistics by group, as `stream.fields.groups` has them."""

from ...stream.fields.groups import connected as connected
from ...stream.fields.groups import rows_by as rows_by
